// The frame of the pages of saved objects: it keeps them up to date, opens dialogs, and tells what came of a change.

import { go } from "../client/address.js";
import { get } from "../client/api.js";
import { forUser, useAction } from "../ui/action.js";
import { Loaded, REFRESH_MS, useLoad } from "../ui/loading.js";
import { html, useState } from "../ui/view.js";
import { Button, PageTitle, Problem } from "../ui/widgets.js";

/** @type {string[]} What the next of these pages opens with. */
let carriedNews = [];

/**
 * @param {AbortSignal} [signal]
 * @returns {Promise<Objects>}
 */
export function readObjects(signal) {
  return get("/objects", {}, signal);
}

/**
 * Goes to a page of saved objects, which then tells the news.
 * @param {string} url
 * @param {string[]} news
 */
export function goWithNews(url, news) {
  carriedNews = news;
  go(url);
}

/**
 * @param {object} props
 * @param {string} props.title
 * @param {View} props.about
 * @param {Caller} props.caller
 * @param {[label: string, dialog: (props: any) => View]} props.adding The button by which an admin makes one more.
 * @param {(desk: Desk) => View} props.children
 */
export function ObjectsPage({ title, about, caller, adding: [label, NewDialog], children }) {
  const load = useLoad(readObjects, [], { every: REFRESH_MS });
  const [news, setNews] = useState(() => carriedNews.splice(0));
  const [dialog, setDialog] = useState(/** @type {View} */ (null));
  const [error, setError] = useState(/** @type {Error | null} */ (null));
  const tell = (/** @type {string[]} */ lines, /** @type {Error | null} */ failure = null) => {
    setNews(lines);
    setError(failure);
    load.reload();
  };
  const action = useAction((/** @type {() => Promise<string[] | void>} */ work) =>
    work().then(
      (lines) => tell(lines ?? []),
      (thrown) => tell([], forUser(thrown)),
    ),
  );
  const deskFor = (/** @type {Objects} */ objects) => {
    /** @type {Desk["open"]} */
    const open = (Form, props) =>
      setDialog(html`<${Form} objects=${objects} onClose=${() => setDialog(null)} onSaved=${tell} ...${props} />`);
    return { objects, isAdmin: caller.role === "admin", open, act: action.run };
  };
  const desk = load.value && deskFor(load.value);
  const add = desk?.isAdmin && html`<${Button} class="primary" onClick=${() => desk.open(NewDialog)}>${label}<//>`;
  return html`
    <${PageTitle} title=${title} about=${about}>${add}<//>
    <div class="failure">
      <${Problem} error=${error} />
      <${News} lines=${news}><${Button} class="small" onClick=${() => setNews([])}>Dismiss<//><//>
    </div>
    <${Loaded} load=${{ ...load, isLoading: load.isLoading || action.isBusy }}>${() => desk && children(desk)}<//>
    ${dialog}
  `;
}

/**
 * What the server had to say. It draws nothing if there are no lines.
 * @param {{lines: string[], children?: View}} props
 */
export function News({ lines, children }) {
  const asSentence = (/** @type {string} */ line) => `${line.charAt(0).toUpperCase()}${line.slice(1)}.`;
  if (lines.length === 0) return null;
  return html`<div class="notice news" role="status">
    <div>${lines.map((line) => html`<p>${asSentence(line)}</p>`)}</div>
    ${children}
  </div>`;
}

/**
 * One object in a list.
 * @param {object} props
 * @param {string} props.name
 * @param {View} [props.beside] What stands next to the name.
 * @param {View} [props.state]
 * @param {(Action | false)[]} props.actions
 * @param {View} [props.children]
 */
export function Entry({ name, beside, state, actions, children }) {
  return html`<li class="entry" aria-label=${name}>
    <div class="about">
      <p class="heading"><strong>${name}</strong>${beside}</p>
      ${children}
    </div>
    <div class="state">${state}</div>
    <div class="actions"><${Actions} name=${name} actions=${actions} /></div>
  </li>`;
}

/** @typedef {[label: string, onClick: () => unknown]} Action */

/**
 * The buttons of one object. Each has the object's name in its label for a screen reader.
 * @param {{name: string, actions: (Action | false)[]}} props
 */
export function Actions({ name, actions }) {
  const button = (/** @type {Action} */ [label, onClick]) =>
    html`<${Button} class="small" aria-label="${label}: ${name}" onClick=${onClick}>${label}<//>`;
  return actions.map((action) => action && button(action));
}

/**
 * Options as they would be written, side by side.
 * @param {{options: Record<string, string | string[]>}} props
 */
export function OptionChips({ options }) {
  const chips = Object.entries(options).map(
    ([name, value]) => html`<code>${name}: ${[value].flat().join(", ")}</code>`,
  );
  return chips.length > 0 && html`<p class="option-chips">${chips}</p>`;
}
