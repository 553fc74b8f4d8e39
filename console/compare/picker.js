// A box that searches for a table as one types. It also takes what it does not list, such as a file.

import { get, sql } from "../client/api.js";
import { count, counted } from "../ui/format.js";
import { useLoad } from "../ui/loading.js";
import { html, useId, useLayoutEffect, useState } from "../ui/view.js";
import { Problem } from "../ui/widgets.js";

const TYPING_PAUSE_MS = 120;

/**
 * @typedef {object} Matches
 * @property {[name: string, about: string][]} choices
 * @property {number} total
 * @property {{source: string, message: string}[]} [problems] The sources that could not be searched.
 */

/** @typedef {(text: string, signal: AbortSignal) => Promise<Matches>} Search */

/** @type {Search} */
export async function searchTables(search, signal) {
  /** @type {Pick<Matches, "total" | "problems"> & {tables: Table[]}} */
  const { tables, total, problems } = await get("/reconciliation/tables", { search }, signal);
  const about = (/** @type {Table} */ { is_view: isView, columns, estimated_rows: rows }) =>
    [isView && "view", counted(columns.length, "column"), rows && `about ${counted(rows, "row")}`].filter(Boolean);
  return { choices: tables.map((table) => [table.name, about(table).join(", ")]), total, problems };
}

/** @type {Search} */
export async function searchSources(search, signal) {
  const sources = await sql("SELECT name, engine FROM concord.sources", signal);
  const found = sources.filter((source) => source.name?.toLowerCase().includes(search.toLowerCase()));
  return { choices: found.map((source) => [source.name ?? "", source.engine ?? ""]), total: found.length };
}

/** @param {{label: string, placeholder?: string, value: string, onValue: (name: string) => void, search: Search}} props */
export function Picker({ label, placeholder, value, onValue, search }) {
  const id = useId();
  const [typed, setTyped] = useState(/** @type {string | null} */ (null));
  const [isOpen, setOpen] = useState(false);
  const [active, setActive] = useState(-1);
  const found = useLoad(async (signal) => (isOpen ? search(typed ?? "", signal) : null), [isOpen, isOpen && typed], {
    delay: isOpen ? TYPING_PAUSE_MS : 0,
  });
  const choices = found.value?.choices ?? [];
  useLayoutEffect(() => document.getElementById(`${id}-${active}`)?.scrollIntoView({ block: "nearest" }), [active]);

  const show = (/** @type {boolean} */ isShown) => {
    setOpen(isShown);
    setActive(-1);
  };
  const settle = (name = (typed ?? value).trim()) => {
    show(false);
    setTyped(null);
    if (name !== value) onValue(name);
  };
  const onInput = (/** @type {{target: HTMLInputElement}} */ { target }) => {
    setTyped(target.value);
    show(true);
  };
  const onKeyDown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "ArrowDown" && !isOpen) show(true);
    else if (event.key === "ArrowDown") setActive(Math.min(active + 1, choices.length - 1));
    else if (event.key === "ArrowUp") setActive(Math.max(active - 1, -1));
    else if (event.key === "Escape" && isOpen) show(false);
    else if (event.key === "Enter" && (isOpen || typed !== null)) settle(choices[active]?.[0]);
    else return;
    event.preventDefault();
  };
  const option = (/** @type {[string, string]} */ [name, about], /** @type {number} */ at) =>
    html`<div id="${id}-${at}" role="option" aria-selected=${at === active} onClick=${() => settle(name)}>
      <span class="name">${name}</span><span class="muted">${about}</span>
    </div>`;
  // The box keeps the focus while a choice is clicked.
  const keepFocus = (/** @type {Event} */ event) => event.preventDefault();
  return html`<div class="field picker">
    <label for=${id}>${label}</label>
    <input id=${id} class="name" value=${typed ?? value} placeholder=${placeholder} required
      autocomplete="off" spellcheck=${false} role="combobox" aria-autocomplete="list" aria-expanded=${isOpen}
      aria-controls="${id}-list" aria-activedescendant=${active >= 0 ? `${id}-${active}` : undefined}
      onInput=${onInput} onClick=${() => show(true)} onBlur=${() => settle()} onKeyDown=${onKeyDown} />
    <div class="choices" hidden=${!isOpen} aria-busy=${(isOpen && found.isLoading) || undefined} tabindex="-1"
      onMouseDown=${keepFocus}>
      <${Problem} error=${found.error} />
      ${found.value?.problems?.map(
        ({ source, message }) =>
          html`<p class="problem" role="alert">Source ${source} cannot be listed: ${message}</p>`,
      )}
      <div id="${id}-list" role="listbox" aria-label="${label}: matches" hidden=${choices.length === 0}>
        ${choices.map(option)}
      </div>
      <p class="muted">${found.value ? footnote(found.value, typed) : found.isLoading && "Searching…"}</p>
    </div>
  </div>`;
}

/**
 * @param {Matches} matches
 * @param {string | null} typed
 */
function footnote({ choices, total, problems = [] }, typed) {
  if (total > choices.length) return `${count(total - choices.length)} more. Type to narrow the list.`;
  if (total > 0) return "";
  if (!typed) return "There is nothing to choose from.";
  return `${problems.length > 0 ? "No other source has a match" : "Nothing matches"}. Press Enter to use the name as it is.`;
}
