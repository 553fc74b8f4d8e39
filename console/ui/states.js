// The one word and the one symbol of each state. The words are those of the `status` column, as in the terminal.

import { count, sentence } from "./format.js";
import { html } from "./view.js";

/** @type {Record<string, string>} */
const SYMBOLS = {
  pass: "✓",
  fail: "✕",
  error: "!",
  skipped: "–",
  running: "●",
  queued: "○",
  missing: "−",
  extra: "+",
  changed: "~",
};

/** The states that a check ends in. What needs a look comes first. */
export const WORST_FIRST = ["error", "fail", "skipped", "pass"];

/** @type {[Status, keyof Overview][]} Each state, and the column of `concord.overview` that counts its tables. */
export const OVERVIEW_STATES = [
  ["pass", "consistent"],
  ["fail", "inconsistent"],
  ["error", "errors"],
  ["skipped", "unreconciled"],
];

/** @param {string} state */
export function symbolFor(state) {
  return SYMBOLS[state] ?? "•";
}

/**
 * A state or a kind of difference, told by symbol, word and colour. Give a `label` only to what is not a verdict.
 * @param {{state: string, label?: View}} props
 */
export function Badge({ state, label }) {
  return html`<span class="badge ${state}">
    <span aria-hidden="true">${symbolFor(state)}</span>${label ?? sentence(state)}
  </span>`;
}

/**
 * How many tables are in each state, such as "3 pass" and "1 fail".
 * @param {{overview: Overview}} props
 */
export function Tally({ overview }) {
  const found = OVERVIEW_STATES.filter(([, column]) => overview[column] > 0);
  return found.map(([state, column]) => html`<${Badge} state=${state} label="${count(overview[column])} ${state}" />`);
}

/**
 * Large figures in a row.
 * @param {{figures: [label: string, figure: View, state?: string][]}} props
 */
export function Tiles({ figures }) {
  return html`<dl class="tiles">
    ${figures.map(
      ([label, figure, state]) => html`<div>
        <dt>${state && html`<span class="swatch ${state}" aria-hidden="true">${symbolFor(state)}</span>`}${label}</dt>
        <dd>${figure}</dd>
      </div>`,
    )}
  </dl>`;
}

/** @param {{overview: Overview, label?: string}} props */
export function OverviewTiles({ overview, label = "Total tables" }) {
  const states = OVERVIEW_STATES.map(([state, column]) => [sentence(state), count(overview[column]), state]);
  return html`<${Tiles} figures=${[[label, count(overview.total)], ...states]} />`;
}
