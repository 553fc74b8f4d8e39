// The parts that every page is made of. No state is told by colour alone.

import { fill, h, newId, refill } from "./dom.js";
import { count, sentence } from "./format.js";

const PAGE_ROWS = 50;

/** @type {Record<string, [string, string]>} */
const BADGES = {
  pass: ["✓", "Pass"],
  fail: ["✕", "Fail"],
  error: ["!", "Error"],
  skipped: ["–", "Skipped"],
  running: ["●", "Running"],
  queued: ["○", "Queued"],
  missing: ["−", "Missing"],
  extra: ["+", "Extra"],
  changed: ["~", "Changed"],
};

/** @param {string} state */
export function symbolOf(state) {
  return BADGES[state]?.[0] ?? "•";
}

/**
 * @param {unknown} state a status, or a kind of difference
 * @param {string} [label]
 */
export function badge(state, label) {
  const name = String(state);
  const symbol = h("span", { "aria-hidden": "true" }, symbolOf(name));
  return h("span", { class: `badge ${name}` }, symbol, label ?? BADGES[name]?.[1] ?? sentence(name));
}

/**
 * @param {string} title
 * @param {{hint?: Child, actions?: Child, class?: string}} head
 * @param {Child[]} body
 */
export function card(title, head, ...body) {
  const id = newId();
  const heading = h("div", null, h("h2", { id }, title), head.hint && h("p", { class: "muted" }, head.hint));
  const header = h("header", null, heading, head.actions && h("div", { class: "actions" }, head.actions));
  return h("section", { class: `card ${head.class ?? ""}`, "aria-labelledby": id }, header, body);
}

/**
 * @param {string} label
 * @param {(event: Event) => unknown} onclick
 * @param {import("./dom.js").Attributes} [attributes]
 */
export function button(label, onclick, attributes) {
  return h("button", { type: "button", class: "button", onclick, ...attributes }, label);
}

/**
 * @param {[string, string][]} choices each a value and its label
 * @param {string} chosen
 * @param {(value: string) => unknown} choose
 * @param {import("./dom.js").Attributes} [attributes]
 */
export function select(choices, chosen, choose, attributes) {
  const options = choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", { ...attributes, onchange: (event) => choose(event.target.value) }, options);
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export function emptyState(title, ...advice) {
  return h("div", { class: "empty" }, h("strong", null, title), h("div", { class: "muted" }, advice));
}

/** @param {[label: string, figure: Child, state?: string][]} figures */
export function tiles(figures) {
  const tile = (/** @type {(typeof figures)[number]} */ [label, figure, state]) => {
    const symbol = state && h("span", { class: `swatch ${state}`, "aria-hidden": "true" }, symbolOf(state));
    return h("div", null, h("dt", null, symbol, label), h("dd", null, figure));
  };
  return h("dl", { class: "tiles" }, figures.map(tile));
}

/** @param {Overview} overview */
export function overviewTiles(overview) {
  return tiles([
    ["Total tables", count(overview.total)],
    ["Consistent", count(overview.consistent), "pass"],
    ["Inconsistent", count(overview.inconsistent), "fail"],
    ["Failed", count(overview.errors), "error"],
    ["Unreconciled", count(overview.unreconciled), "skipped"],
  ]);
}

/**
 * @template Item
 * @param {string} label
 * @param {(TableColumn<Item> | false)[]} wanted
 * @param {Item[]} items
 */
export function table(label, wanted, items) {
  const columns = wanted.filter((column) => column !== false);
  const titles = columns.map((column) =>
    h("th", { scope: "col", class: column.class }, /** @type {Child} */ (column.title)),
  );
  const cells = (/** @type {Item} */ item) =>
    columns.map((each) => h("td", { class: each.class }, /** @type {Child} */ (each.cell(item))));
  const rows = items.map((item) => h("tr", null, cells(item)));
  const whole = h("table", { "aria-label": label }, h("thead", null, h("tr", null, titles)), h("tbody", null, rows));
  return h("div", { class: "scroll", tabindex: 0 }, whole);
}

/**
 * Shows a long list a page at a time, so that its length costs nothing.
 * @template Item
 * @param {Item[]} items
 * @param {(items: Item[]) => Child} show
 */
export function paged(items, show, size = PAGE_ROWS) {
  const element = h("div");
  const turnTo = (/** @type {number} */ start) => {
    const end = Math.min(items.length, start + size);
    const step = (/** @type {string} */ label, /** @type {number} */ to) => {
      const exists = to >= 0 && to < items.length && to !== start;
      return button(label, () => exists && turnTo(to), { "data-key": label, "aria-disabled": String(!exists) });
    };
    const place = h("span", { role: "status" }, `${count(start + 1)}–${count(end)} of ${count(items.length)}`);
    const last = Math.floor((items.length - 1) / size) * size;
    const steps = [step("First", 0), step("Previous", start - size), step("Next", start + size), step("Last", last)];
    refill(element, show(items.slice(start, end)), items.length > size && h("div", { class: "pager" }, place, steps));
  };
  turnTo(0);
  return element;
}

/**
 * @param {string} label
 * @param {string} code
 */
export function codeBlock(label, code) {
  const text = h("pre", { tabindex: 0 }, code);
  const copy = async () => {
    // There is no clipboard on a page that came over plain HTTP from another machine.
    const copied = await navigator.clipboard?.writeText(code).then(
      () => true,
      () => false,
    );
    if (!copied) getSelection()?.selectAllChildren(text);
    fill(copier, copied ? "Copied" : "Selected");
    setTimeout(() => fill(copier, "Copy"), 2000);
  };
  const copier = button("Copy", copy, { class: "button small", "aria-label": `Copy: ${label}` });
  return h("figure", { class: "code" }, h("figcaption", null, label, copier), text);
}
