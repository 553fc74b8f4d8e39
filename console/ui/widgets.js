// The parts that every page is made of.

import { html, useEffect, useId, useRef, useState } from "./view.js";

const COPIED_MS = 2000;

/**
 * The heading of a page.
 * @param {{title: string, about?: View, children?: View}} props The children are its buttons.
 */
export function PageTitle({ title, about, children }) {
  return html`<header class="page-title">
    <div>
      <h1>${title}</h1>
      ${about && html`<p class="muted">${about}</p>`}
    </div>
    ${children && html`<div class="actions">${children}</div>`}
  </header>`;
}

/** @param {{title: View, hint?: View, actions?: View, class?: string, id?: string, children?: View}} props */
export function Card({ title, hint, actions, class: style = "", id, children }) {
  const headingId = useId();
  return html`<section class="card ${style}" id=${id} tabindex=${id && -1} aria-labelledby=${headingId}>
    <header>
      <div>
        <h2 id=${headingId}>${title}</h2>
        ${hint && html`<p class="muted">${hint}</p>`}
      </div>
      ${actions && html`<div class="actions">${actions}</div>`}
    </header>
    ${children}
  </section>`;
}

/**
 * A button that submits no form. Its other props go to the element.
 * @param {{class?: string, children: View}} props `class` may hold `primary`, `danger` and `small`.
 */
export function Button({ class: style = "", children, ...attributes }) {
  return html`<button type="button" class="button ${style}" ...${attributes}>${children}</button>`;
}

/**
 * What stands in place of an empty list.
 * @param {{title: string, children?: View}} props The children say what to do next.
 */
export function Empty({ title, children }) {
  return html`<div class="empty"><strong>${title}</strong><div class="muted">${children}</div></div>`;
}

/**
 * An error, with its detail and its hint. It draws nothing if there is none.
 * @param {{error?: (Error & {advice?: string[]}) | null, children?: View}} props
 */
export function Problem({ error, children }) {
  if (!error) return null;
  return html`<div class="problem" role="alert">
    <strong>${error.message.charAt(0).toUpperCase() + error.message.slice(1)}</strong>
    ${error.advice?.map((line) => html`<p>${line}</p>`)}
    ${children}
  </div>`;
}

/**
 * Labelled facts, side by side.
 * @param {{facts: ([term: string, fact: View] | false)[]}} props
 */
export function Properties({ facts }) {
  const shown = facts.filter((fact) => fact !== false);
  return html`<dl class="properties">
    ${shown.map(([term, fact]) => html`<div><dt>${term}</dt><dd>${fact}</dd></div>`)}
  </dl>`;
}

/**
 * Text to read and to copy.
 * @param {{label: string, code: string, children?: View}} props The children are shown in place of the plain text.
 */
export function Code({ label, code, children }) {
  const text = useRef(/** @type {HTMLElement | null} */ (null));
  const [outcome, setOutcome] = useState("");
  useEffect(() => {
    if (!outcome) return undefined;
    const timer = setTimeout(() => setOutcome(""), COPIED_MS);
    return () => clearTimeout(timer);
  }, [outcome]);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(code);
      setOutcome("Copied");
    } catch {
      // There is no clipboard on a page that came over plain HTTP from another machine.
      if (text.current) getSelection()?.selectAllChildren(text.current);
      setOutcome("Selected");
    }
  };
  return html`<figure class="code">
    <figcaption>
      ${label}
      <${Button} class="small" aria-label="Copy: ${label}" onClick=${copy}>${outcome || "Copy"}<//>
    </figcaption>
    <pre tabindex="0" ref=${text}>${children ?? code}</pre>
  </figure>`;
}

/**
 * The statements behind a form. The caller leaves secrets out of them.
 * @param {{statements: string[], label?: string}} props
 */
export function SqlPanel({ statements, label = "SQL that this runs" }) {
  return statements.length > 0 && html`<${Code} label=${label} code="${statements.join(";\n\n")};" />`;
}
