// Numbers, times and names as a person reads them.

import { html } from "./view.js";

const COUNT = new Intl.NumberFormat("en-US");
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const ZONED_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

/** @type {Record<string, string>} */
const MODES = {
  "row-level": "Row-level diff",
  "column-level": "Column-level diff",
  deep: "Deep diff",
  all: "All tables",
  scheduled: "Monitor, on schedule",
  manual: "Monitor, run by hand",
};

/** @param {unknown} number */
export function count(number) {
  return number === null || number === undefined ? "–" : COUNT.format(Number(number));
}

/**
 * A number with its noun, such as "1 row" or "2,000 rows".
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number | null} milliseconds */
export function duration(milliseconds) {
  if (milliseconds === null) return "–";
  if (milliseconds < 1000) return `${milliseconds} ms`;
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 60) return `${(milliseconds / 1000).toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/**
 * An instant in the reader's time zone.
 * @param {{at: string | null, namesZone?: boolean}} props
 */
export function Time({ at, namesZone }) {
  const format = namesZone ? ZONED_TIME : TIME;
  return at ? html`<time datetime=${at} title=${at}>${format.format(new Date(at))}</time>` : "–";
}

/** @param {string} mode */
export function modeName(mode) {
  return MODES[mode] ?? `${sentence(mode)} check`;
}

/** @param {string} name such as `null_vs_empty` */
export function sentence(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}
