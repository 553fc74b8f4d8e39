// Tables, and long lists a page at a time.

import { count } from "./format.js";
import { html, useState } from "./view.js";
import { Button } from "./widgets.js";

const PAGE_ROWS = 50;

/**
 * @template Item
 * @param {object} props
 * @param {string} props.label
 * @param {(TableColumn<Item> | false)[]} props.columns
 * @param {Item[]} props.rows
 * @param {(row: Item) => unknown} [props.rowKey] Keeps a row's controls and focus when the rows move.
 */
export function Table({ label, columns, rows, rowKey }) {
  const shown = columns.filter((column) => column !== false);
  const labelOf = (/** @type {TableColumn<Item>} */ { label, title }) =>
    label ?? (typeof title === "string" ? title : "");
  const line = (/** @type {Item} */ row) => html`<tr key=${rowKey?.(row)}>
    ${shown.map((column) => html`<td class=${column.class} data-label=${labelOf(column)}>${column.cell(row)}</td>`)}
  </tr>`;
  return html`<div class="scroll" tabindex="0">
    <table aria-label=${label}>
      <thead>
        <tr>${shown.map((column) => html`<th scope="col" class=${column.class}>${column.title}</th>`)}</tr>
      </thead>
      <tbody>${rows.map(line)}</tbody>
    </table>
  </div>`;
}

/**
 * Draws one page of a list, so that its length costs nothing. A new `key` turns back to the first page.
 * @template Item
 * @param {{items: Item[], size?: number, children: (page: Item[]) => View}} props
 */
export function Paged({ items, size = PAGE_ROWS, children }) {
  const [wanted, setStart] = useState(0);
  const last = Math.max(0, Math.floor((items.length - 1) / size) * size);
  const start = Math.min(wanted, last);
  const end = Math.min(items.length, start + size);
  const step = (/** @type {string} */ label, /** @type {number} */ to) => {
    const exists = to >= 0 && to <= last && to !== start;
    return html`<${Button} aria-disabled=${String(!exists)} onClick=${() => exists && setStart(to)}>${label}<//>`;
  };
  const pager = html`<div class="pager">
    <span role="status">${count(start + 1)}–${count(end)} of ${count(items.length)}</span>
    ${step("First", 0)}${step("Previous", start - size)}${step("Next", start + size)}${step("Last", last)}
  </div>`;
  return html`<div>${children(items.slice(start, end))}${items.length > size && pager}</div>`;
}
