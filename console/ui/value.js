// The values of cells, drawn so that NULL, the empty text and spaces can each be seen.

import { Dialog } from "./dialog.js";
import { counted } from "./format.js";
import { html, useState } from "./view.js";
import { Button, Code } from "./widgets.js";

const LONGEST_VALUE = 80;
/** How much of a long value is shown before the place where it differs. */
const LEAD_IN = 30;
/** Spaces at an end or beside another, and the characters that leave no mark of their own. */
const HIDDEN = /(^ +| +$| {2,}|[\p{C}\p{Zl}\p{Zp}]|(?! )\p{Zs})/u;
/** @type {Record<string, string>} */
const MARKS = { "\t": "⇥", "\n": "↵", "\r": "CR" };

/**
 * A value. A long one is cut, and opens in full.
 * @param {object} props
 * @param {string | null} props.text
 * @param {string | null} [props.other] The other side's value. The part that differs from it is marked.
 * @param {string} [props.name] What it is a value of.
 */
export function Value({ text, other, name = "The value" }) {
  const [isOpen, setOpen] = useState(false);
  if (text === null) return html`<span class="token null" title="NULL">NULL</span>`;
  if (text === "") return html`<span class="token blank" title="The empty text">''</span>`;
  const differing = typeof other === "string" ? differingPart(text, other) : [0, 0];
  if (text.length <= LONGEST_VALUE) return html`<bdi class="value">${excerpt(text, differing, 0, text.length)}</bdi>`;

  const from = Math.max(0, differing[0] - LEAD_IN);
  const to = Math.min(text.length, from + LONGEST_VALUE);
  const length = counted(Array.from(text).length, "character");
  const close = () => setOpen(false);
  const whole = () => html`<${Dialog} title=${name} class="wide" onClose=${close}>
    <${Code} label=${length} code=${text}><bdi>${excerpt(text, differing, 0, text.length)}</bdi><//>
    <div class="actions end"><${Button} onClick=${close}>Close<//></div>
  <//>`;
  return html`
    <bdi class="value">${from > 0 && "…"}${excerpt(text, differing, from, to)}${to < text.length && "…"}</bdi>
    <button type="button" class="link opener" aria-label="Show all ${length}" onClick=${() => setOpen(true)}>
      Show all
    </button>
    ${isOpen && whole()}
  `;
}

/**
 * A stretch of a text, with the part of it that differs marked.
 * @param {string} text
 * @param {number[]} differing Where that part starts and ends.
 * @param {number} from
 * @param {number} to
 */
function excerpt(text, [start, end], from, to) {
  const marked = text.slice(start, Math.min(end, to));
  if (!marked) return visible(text.slice(from, to), true, true);
  return [
    visible(text.slice(from, start), from === 0, false),
    html`<mark>${visible(marked, true, true)}</mark>`,
    visible(text.slice(Math.min(end, to), to), false, to === text.length),
  ];
}

/**
 * @param {string} text
 * @param {boolean} showsStart Whether a lone space at the start is marked.
 * @param {boolean} showsEnd
 * @returns {View[]}
 */
function visible(text, showsStart, showsEnd) {
  const parts = text.split(HIDDEN);
  return parts.map((part, index) => {
    const isInner = (!showsStart && index === 1 && !parts[0]) || (!showsEnd && index === parts.length - 2);
    if (index % 2 === 0 || (part === " " && isInner)) return part;
    if (part.startsWith(" "))
      return Array.from(part, (space) => html`<span class="space" title="Space">${space}</span>`);
    const code = `U+${(part.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}`;
    return html`<span class="token" title=${code}>${MARKS[part] ?? code}</span>`;
  });
}

/**
 * Where `text` starts and stops differing from `other`, never inside a surrogate pair or a number.
 * @param {string} text
 * @param {string} other
 * @returns {[number, number]}
 */
function differingPart(text, other) {
  const most = Math.min(text.length, other.length);
  let [start, shared] = [0, 0];
  while (start < most && text[start] === other[start]) start++;
  while (shared < most - start && text.at(-1 - shared) === other.at(-1 - shared)) shared++;
  const splitsNumber = (/** @type {number} */ at) => at > 0 && /^(\d[\d.]|\.\d)$/.test(text.slice(at - 1, at + 1));
  const splitsPair = (/** @type {number} */ at) => (text.charCodeAt(at) & 0xfc00) === 0xdc00;
  let end = text.length - shared;
  for (let steps = 0; steps < LEAD_IN && splitsNumber(start); steps++) start--;
  while (splitsNumber(end)) end++;
  return [start - Number(splitsPair(start)), end + Number(splitsPair(end))];
}

/**
 * The members of a JSON object, each as text. `JSON.parse` would round a long number.
 * @param {string} json
 * @returns {[string, string | null][]}
 */
export function members(json) {
  /** @type {[string, string | null][]} */
  const found = [];
  let [depth, name, start] = [0, "", 0];
  for (const { 0: token, index } of json.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]:,]/g)) {
    if (depth === 1 && start > 0 && (token === "," || token === "}")) {
      const raw = json.slice(start, index).trim();
      found.push([name, raw === "null" ? null : raw.startsWith('"') ? JSON.parse(raw) : raw]);
      start = 0;
    } else if (depth === 1 && start === 0) {
      if (token === ":") start = index + 1;
      else if (token.startsWith('"')) name = JSON.parse(token);
    }
    if (token === "{" || token === "[") depth++;
    else if (token === "}" || token === "]") depth--;
  }
  return found;
}
