// The buckets as a grid in key order: drift in one key range is a streak, and scattered drift is specks.

import { count, counted } from "../ui/format.js";
import { symbolFor } from "../ui/states.js";
import { html, useMemo, useState } from "../ui/view.js";
import { Card } from "../ui/widgets.js";

const KINDS = /** @type {const} */ (["missing", "extra", "changed"]);
const LINE_SPANS = 64;
/** Drift is said to sit in a range that holds this share of it, if the range is narrow. */
const CONCENTRATED_SHARE = 0.9;
const NARROW_SHARE = 0.1;

/** @param {{map: BucketMap, showRows: import("./findings.js").ShowRows}} props */
export function BucketMap({ map: { range_column: column, spans }, showRows }) {
  const [pointedAt, pointAt] = useState(/** @type {BucketSpan | null} */ (null));
  // Pointing at a square redraws only the line that describes it.
  const lines = useMemo(() => {
    const entry = spans.find(drift) ?? spans[0];
    const square = (/** @type {BucketSpan} */ span) => {
      const [kind] = KINDS.filter((each) => span[each] > 0).sort((a, b) => span[b] - span[a]);
      const state = kind ?? (span.source_rows + span.target_rows > 0 ? "clean" : "vacant");
      const leadsToRows = kind && column !== null && span.first_bucket >= 0;
      return html`<button type="button" class="swatch ${state}" tabindex=${span === entry ? 0 : -1}
        aria-label=${describe(span, column)} onFocus=${() => pointAt(span)} onPointerEnter=${() => pointAt(span)}
        onClick=${() => leadsToRows && showRows?.({ bucket: String(span.first_bucket) })}>
        ${kind && symbolFor(kind)}
      </button>`;
    };
    const starts = spans.map((_, at) => at).filter((at) => at % LINE_SPANS === 0);
    return starts.map((start) => {
      const from = column === null ? `#${count(spans[start].first_bucket)}` : (spans[start].key_from ?? "");
      return html`
        <span class="axis" aria-hidden="true">${start === 0 && column !== null ? "lowest" : from}</span>
        <div>${spans.slice(start, start + LINE_SPANS).map(square)}</div>
      `;
    });
  }, [spans]);
  const entry = (/** @type {string} */ state, /** @type {string} */ label, symbol = "") =>
    html`<li><span class="swatch ${state}" aria-hidden="true">${symbol}</span>${label}</li>`;
  const legend = html`<ul class="legend">
    ${entry("clean", "No difference")}
    ${KINDS.map((kind) => entry(kind, `Mostly ${kind}`, symbolFor(kind)))}
    ${spans.some((span) => span.source_rows + span.target_rows === 0) && entry("vacant", "No rows")}
  </ul>`;
  if (spans.every((span) => span.source_rows + span.target_rows + drift(span) === 0)) return null;
  return html`<${Card} title="Where the differences are" hint=${spread(spans, column)} actions=${legend}>
    <div class="buckets" role="group" aria-label="Buckets" onKeyDown=${move}>${lines}</div>
    <p class="readout" role="status">
      ${pointedAt ? describe(pointedAt, column) : "Point at a square, or use the arrow keys."}
    </p>
  <//>`;
}

/** @param {BucketSpan} span */
function drift(span) {
  return span.missing + span.extra + span.changed;
}

/** @param {KeyboardEvent & {currentTarget: HTMLElement}} event */
function move(event) {
  const squares = [...event.currentTarget.querySelectorAll("button")];
  /** @type {Record<string, number>} */
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -LINE_SPANS, ArrowDown: LINE_SPANS };
  const at = squares.findIndex((square) => square === event.target);
  const next = squares[at + steps[event.key]];
  if (!next) return;
  event.preventDefault();
  squares.forEach((square) => (square.tabIndex = square === next ? 0 : -1));
  next.focus();
}

/**
 * @param {Pick<BucketSpan, "key_from" | "key_to">} span
 * @param {string} column
 */
export function keyRange({ key_from: from, key_to: to }, column) {
  if (from === null) return to === null ? `every ${column}` : `${column} up to ${to}`;
  if (to === null) return `${column} from ${from} up`;
  return from === to ? `${column} ${from}` : `${column} ${from} to ${to}`;
}

/**
 * @param {BucketSpan} span
 * @param {string | null} column
 */
function describe(span, column) {
  const [first, last] = [span.first_bucket, span.last_bucket].map(count);
  let place = first === last ? `Bucket ${first}` : `Buckets ${first} to ${last}`;
  if (column !== null) place = span.first_bucket < 0 ? `${column} NULL, or in no range` : keyRange(span, column);
  const faults = KINDS.filter((kind) => span[kind] > 0).map((kind) => `${count(span[kind])} ${kind}`);
  const rows = `${counted(span.source_rows, "row")} in the source, ${count(span.target_rows)} in the target`;
  return `${place}: ${faults.join(", ") || "no difference"}; ${rows}.`;
}

/**
 * The map in one sentence.
 * @param {BucketSpan[]} all
 * @param {string | null} column
 */
function spread(all, column) {
  const total = all.reduce((sum, span) => sum + drift(span), 0);
  if (total === 0) return "No bucket holds a difference that counts.";
  if (column === null) return "The buckets are by the hash of the key, so neighbouring squares are unrelated.";
  const spans = all.filter((span) => span.first_bucket >= 0);
  let best = null;
  for (let [first, last, held] = [0, 0, 0]; last < spans.length; last++) {
    held += drift(spans[last]);
    while (first < last && held - drift(spans[first]) >= total * CONCENTRATED_SHARE) held -= drift(spans[first++]);
    if (held >= total * CONCENTRATED_SHARE && (!best || last - first < best.last - best.first)) best = { first, last };
  }
  if (!best || best.last - best.first > spans.length * NARROW_SHARE) {
    return `The differences are scattered over the values of ${column}.`;
  }
  // The range takes in the drift that it borders on.
  while (best.first > 0 && drift(spans[best.first - 1]) > 0) best.first--;
  while (best.last + 1 < spans.length && drift(spans[best.last + 1]) > 0) best.last++;
  const held = spans.slice(best.first, best.last + 1).reduce((sum, span) => sum + drift(span), 0);
  const range = keyRange({ key_from: spans[best.first].key_from, key_to: spans[best.last].key_to }, column);
  const share = held === total ? "All" : `${Math.floor((held / total) * 100)}% of`;
  return `${share} the differences sit in one range: ${range}.`;
}
