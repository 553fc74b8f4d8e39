// What a verdict is about: the options that were in force. "Pass" means less under a filter.

import { html } from "../ui/view.js";

/** The options that leave nothing out and excuse nothing. */
const NEUTRAL = /^(audit_rows|buckets|incremental|infer_key|max_diffs|on_fail|range_rows|strategy|timeout)$/;

/**
 * The options of each call behind a result.
 * @param {Row} row
 * @returns {Options[]}
 */
export function callsOf(row) {
  return /** @type {Options[]} */ (/** @type {unknown} */ ([row.options ?? []].flat()));
}

/**
 * Each option as a line, such as `filter: id > 1000`.
 * @param {Options[]} calls
 * @param {boolean} [onlyShared] Leaves out what does not hold for every call.
 */
export function scopeLines(calls, onlyShared = false) {
  const holdsForAll = (/** @type {string} */ name, /** @type {unknown} */ item) =>
    calls.every((options) => /** @type {unknown[]} */ ([options[name]].flat()).includes(item));
  const distinct = new Map(calls.map((options) => [JSON.stringify(options), options]));
  const lines = [...distinct.values()].flatMap((options) =>
    Object.entries(options).flatMap(([name, value]) => {
      const items = [value].flat().filter((item) => !onlyShared || holdsForAll(name, item));
      return items.length > 0 && !NEUTRAL.test(name) ? `${name}: ${items.join(", ")}` : [];
    }),
  );
  return [...new Set(lines)];
}

/** @param {{lines: string[], children?: View}} props */
export function Scope({ lines, children }) {
  const scope = html`<p class="scope muted">
    ${lines.length > 0 && "With"}${lines.map((line) => html`<code>${line}</code>`)}${children}
  </p>`;
  return (lines.length > 0 || Boolean(children)) && scope;
}
