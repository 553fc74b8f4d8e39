// What the form holds, and how that lasts over a reload, the Back button and a link.
//
// Invariant: no option leaves a draft unless the user takes it out.

import { queryString, replaceAddress } from "../client/address.js";
import { ApiError, get, sql } from "../client/api.js";
import { recall, remember } from "../client/memory.js";
import { MEASURE, itemsOf, literal } from "../client/sql.js";
import { isDiff, takesSchemas } from "./modes.js";
import { only } from "./options.js";

/** A longer form is remembered by the tab alone. */
const MAX_QUERY_LENGTH = 2000;
/** A URL with a password or with parameters, which may be secrets. */
const SECRET_URL = /:\/\/\S*[@?]/;

/** @type {Record<string, string>} */
const REVERSED_SIGNS = { "<": ">", "<=": ">=", ">": "<", ">=": "<=" };

/**
 * The draft that the form opens with.
 * @param {string} mode
 * @param {AbortSignal} signal
 * @returns {Promise<Draft>}
 */
export async function openDraft(mode, signal) {
  const query = new URLSearchParams(location.search);
  if (query.has("run")) {
    /** @type {Run} */
    const run = await get(`/reconciliation/runs/${Number(query.get("run"))}`, { max_diffs: 0 }, signal);
    return fromRequest(run.request ?? {}, signal);
  }
  if (query.has("pair")) return fromRequest({ pair: query.get("pair") ?? "" }, signal);
  const author = history.state?.author;
  const isLeftByAnother = author !== undefined && author !== currentAuthor();
  if (query.size > 0 && !isLeftByAnother) return fromQuery(query, author === undefined);

  /** @type {Draft} */
  const last = recall(draftName(mode)) ?? { source: "", target: "", options: {} };
  // A mask on two tables is meant for a run of all tables too.
  if (takesSchemas(mode) && !last.source && !last.target) {
    last.options = { ...only(recall(draftName("row-level"))?.options ?? {}, isMask), ...last.options };
  }
  const options = { ...only(last.options, (name) => !MEASURE.includes(name)), ...recall(measureName(mode)) };
  return { ...last, options };
}

/**
 * Keeps a draft in the tab's memory and, if it fits, in the address.
 * @param {string} mode
 * @param {Draft} draft
 */
export function keepDraft(mode, draft) {
  // Until the user has looked at it, a link's draft must not pass for theirs.
  if (draft.isFromLink) return;
  const [source, target] = [draft.source, draft.target].map((side) => (SECRET_URL.test(side) ? "" : side));
  const options = only(draft.options, (name) => name !== "accept" || !SECRET_URL.test(String(draft.options.accept)));
  remember(draftName(mode), { source, target, options });
  const measure = only(options, (name) => MEASURE.includes(name));
  remember(measureName(mode), measure);
  const query = queryString({ source, target, options: Object.keys(options).length ? JSON.stringify(options) : "" });
  const address = location.pathname + (query.length <= MAX_QUERY_LENGTH ? query : "");
  replaceAddress(address, { author: currentAuthor() });
}

/**
 * The draft with its sides exchanged, and each option that is about one side turned with them.
 * @param {Draft} draft
 * @returns {Draft}
 */
export function swapped({ source, target, options }) {
  const otherSide = (/** @type {string} */ side) => (side === "source_" ? "target_" : "source_");
  const entries = Object.entries(options).map(([name, value]) => [
    name.replace(/^(source|target)_/, otherSide),
    ["mapping", "table_mapping", "rules"].includes(name) ? itemsOf(value).map(reversed) : value,
  ]);
  return { source: target, target: source, options: Object.fromEntries(entries) };
}

/**
 * Cuts an item such as `cents / 100.0 = balance` at its last comparison outside quotes, brackets and `CASE`.
 * @param {string} item
 * @returns {[left: string, sign: string, right: string] | null}
 */
export function splitItem(item) {
  /** @type {RegExpExecArray[]} */
  const signs = [];
  let depth = 0;
  for (const token of item.matchAll(/'[^']*'|"[^"]*"|`[^`]*`|[([\])]|\b(?:case|end)\b|->>?|[<>!=]=|<>|[<>=]/gi)) {
    const text = token[0].toLowerCase();
    if (["(", "[", "case"].includes(text)) depth++;
    else if ([")", "]", "end"].includes(text)) depth = Math.max(0, depth - 1);
    else if (depth === 0 && /^[<>!=]/.test(text)) signs.push(token);
  }
  const sign = signs.findLast((token) => token[0] === "=") ?? signs.at(-1);
  if (!sign) return null;
  return [item.slice(0, sign.index).trim(), sign[0], item.slice(sign.index + sign[0].length).trim()];
}

/** @param {string} item */
function reversed(item) {
  const parts = splitItem(item);
  if (!parts) return item;
  const [left, sign, right] = parts;
  return `${right} ${REVERSED_SIGNS[sign] ?? sign} ${splitItem(left)?.[1] === "=" ? `(${left})` : left}`;
}

/**
 * @param {URLSearchParams} query
 * @param {boolean} isFromLink Another site may have written it, and a filter is SQL that a preview would run.
 * @returns {Draft}
 */
function fromQuery(query, isFromLink) {
  let options;
  try {
    options = JSON.parse(query.get("options") ?? "{}");
  } catch {
    options = null;
  }
  if (options?.constructor !== Object) {
    const hint = "It may have been cut short. Ask for it again, or choose Compare to start afresh.";
    throw new ApiError({ message: "the options in this link cannot be read", hint });
  }
  return { source: query.get("source") ?? "", target: query.get("target") ?? "", options, isFromLink };
}

/**
 * The draft of a run's request, or of a saved pair.
 * @param {Options} request
 * @param {AbortSignal} signal
 * @returns {Promise<Draft>}
 */
async function fromRequest({ source_fqn: source, target_fqn: target, pair, primary_keys: key, ...options }, signal) {
  if (key) options.key = key;
  if (options.infer_key === true) delete options.infer_key;
  if (!pair) return { source: itemsOf(source).join(", "), target: itemsOf(target).join(", "), options };
  const [saved] = await sql(`SELECT * FROM concord.pairs WHERE name = ${literal(String(pair))}`, signal);
  if (!saved) throw new ApiError({ message: `pair "${pair}" does not exist` });
  /** @type {Options} */
  const shared = JSON.parse(saved.options ?? "{}");
  // These add to the pair's, where any other option replaces it.
  for (const name of ["filter", "source_filter", "target_filter", "ignore_columns", "mask_columns"]) {
    if (name in shared && name in options) options[name] = [...itemsOf(shared[name]), ...itemsOf(options[name])];
  }
  return { source: saved.source_table ?? "", target: saved.target_table ?? "", options: { ...shared, ...options } };
}

/** @param {string} option */
function isMask(option) {
  return option === "mask_columns";
}

/** @param {string} mode */
function draftName(mode) {
  return takesSchemas(mode) ? "draft of schemas" : "draft of tables";
}

/**
 * A threshold on a sum must not become one on rows, so each kind of check keeps its threshold apart.
 * @param {string} mode
 */
function measureName(mode) {
  return `threshold on ${isDiff(mode) ? "rows" : mode}`;
}

/** Marks the entries of the browser's history that this user wrote since logging in. */
function currentAuthor() {
  const author = recall("author") ?? String(Math.random());
  remember("author", author);
  return author;
}
