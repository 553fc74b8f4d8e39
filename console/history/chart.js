// Differences over time. Each point is a mark whose shape tells its status.

import { count, counted, sentence } from "../ui/format.js";
import { html, useLayoutEffect, useRef, useState } from "../ui/view.js";

const HEIGHT = 170;
const SMALL_HEIGHT = 36;
const CROWDED_POINTS = 60;
const TIME = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const SHORT = new Intl.NumberFormat("en-US", { notation: "compact" });

/** @type {Record<string, string>} */
const SHAPES = {
  pass: "M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0 -7 0",
  fail: "M0 -5L5 0L0 5L-5 0Z",
  error: "M0 -5L5 4L-5 4Z",
  skipped: "M-4 -1.5H4V1.5H-4Z",
};

/**
 * The worst run of a stretch of time.
 * @typedef {object} Point
 * @property {number} time
 * @property {string} status
 * @property {number | null} differences
 * @property {number} runId
 * @property {string} href
 */

/**
 * @param {object} props
 * @param {string} props.label
 * @param {Point[]} props.points In the order of their times.
 * @param {[number, number]} props.span The first and the last time of the axis.
 * @param {boolean} [props.isSmall] Without axes, to stand in a table.
 */
export function Chart({ label, points, span: [first, last], isSmall }) {
  const [frame, width] = useWidth();
  const height = isSmall ? SMALL_HEIGHT : HEIGHT;
  const plot = isSmall ? { left: 0, top: 6, bottom: height - 6 } : { left: 44, top: 12, bottom: height - 28 };
  const top = roundUp(Math.max(2, ...points.map((point) => point.differences ?? 0)));
  const x = (/** @type {number} */ time) =>
    plot.left + 8 + (width - plot.left - 16) * (last > first ? (time - first) / (last - first) : 0.5);
  const y = (/** @type {number | null} */ differences) =>
    plot.bottom - ((plot.bottom - plot.top) * (differences ?? 0)) / top;

  const rule = (/** @type {number} */ level) => html`
    <line class="rule" x1=${plot.left} x2=${width} y1=${y(level)} y2=${y(level)} />
    <text x=${plot.left - 8} y=${y(level) + 4} text-anchor="end">${SHORT.format(level)}</text>
  `;
  const tick = (/** @type {number} */ time, /** @type {string} */ anchor) =>
    html`<text x=${x(time)} y=${height - 8} text-anchor=${anchor}>${TIME.format(time)}</text>`;
  const axes = [
    [0, top / 2, top].map(rule),
    last > first ? [tick(first, "start"), tick(last, "end")] : tick(first, "middle"),
  ];
  // A run that could not count breaks the line: it must not read as one that found nothing.
  const isCounted = (/** @type {Point | undefined} */ point) =>
    point?.status !== "error" && typeof point?.differences === "number";
  const steps = points.map((point, at) =>
    isCounted(point) ? `${isCounted(points[at - 1]) ? "L" : "M"}${x(point.time)} ${y(point.differences)}` : "",
  );
  const mark = (/** @type {Point} */ { time, status, differences, runId, href }) => {
    const scale = status === "pass" && (isSmall || points.length > CROWDED_POINTS) ? 0.55 : 1;
    const found = differences === null ? "no count" : counted(differences, "difference");
    // The list of runs is the way by keyboard.
    return html`<a href=${href} tabindex="-1">
      <title>Run ${runId}, ${TIME.format(time)}: ${status}, ${found}</title>
      <path class="mark ${status}" d=${SHAPES[status]} transform="translate(${x(time)} ${y(differences)}) scale(${scale})" />
    </a>`;
  };
  // What needs a look is drawn last, and so on top.
  const marks = points.toSorted((a, b) => Number(a.status !== "pass") - Number(b.status !== "pass")).map(mark);
  return html`<div ref=${frame}>
    <svg class="chart" width=${width} height=${height} role="group"
      aria-label="Differences of ${label}; the last point has ${count(points.at(-1)?.differences)}">
      ${!isSmall && axes}
      <path class="line" d=${steps.join("")} />
      ${marks}
    </svg>
  </div>`;
}

export function Legend() {
  const entry = (/** @type {string} */ status) => html`<li>
    <svg class="chart" viewBox="-6 -6 12 12" aria-hidden="true"><path class="mark ${status}" d=${SHAPES[status]} /></svg>
    ${sentence(status)}
  </li>`;
  return html`<ul class="legend">${Object.keys(SHAPES).map(entry)}</ul>`;
}

/** Follows the width of an element, so that a chart's text keeps its size. */
function useWidth() {
  const element = useRef(/** @type {HTMLElement | null} */ (null));
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setWidth(Math.floor(contentRect.width)));
    if (element.current) observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return /** @type {const} */ ([element, width]);
}

/**
 * The least round and even number that is no smaller.
 * @param {number} most
 */
function roundUp(most) {
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * ([1, 2, 4, 6, 8].find((factor) => factor * unit >= most) ?? 10);
}
