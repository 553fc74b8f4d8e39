// A run that has ended: its verdict first, then what explains it. The console and the offline report both draw it.

import { count } from "../ui/format.js";
import { html } from "../ui/view.js";
import { BucketMap } from "./bucket-map.js";
import { Checks, Queries, Schema } from "./checks.js";
import { ColumnCounts, Findings } from "./findings.js";
import { DifferingRows, GRID_ID } from "./grid.js";
import { EVERY_ROW } from "./rows.js";
import { Tables } from "./tables.js";
import { Verdict } from "./verdict.js";

/** @param {ResultControls & {run: Run}} props */
export function Result({ run, ...controls }) {
  const hasManyTables = run.overview.total > 1;
  const lead = hasManyTables ? undefined : leadOf(run);
  const showRows = (/** @type {Partial<RowFilter>} */ filter) => {
    controls.onFilter({ ...EVERY_ROW, ...filter });
    showGrid();
  };
  const props = { run, showRows: run.diffs.length > 0 ? showRows : null, ...controls };

  const others = run.results.filter((row) => row !== lead || "operator" in row || "rule" in row || "object" in row);
  const hashes = others.filter((row) => row.check_name === "columns" && "source_hash" in row);
  const structure = others.filter((row) => "object" in row);
  const types = hasManyTables ? [] : run.results.filter((row) => row.category);
  const placed = new Set([...hashes, ...structure, ...types]);
  const differing = run.profile.filter((row) => row.status !== "pass").length;
  return html`
    <${Verdict} run=${run} lead=${lead} actions=${controls.actions} />
    ${hasManyTables && html`<${Tables} ...${props} />`}
    <${Findings} ...${props} />
    <${Checks} title="Structure" rows=${structure} />
    ${
      !(hasManyTables && isListedByTable(run, controls)) &&
      html`<${Checks} title="Checks" rows=${others.filter((row) => !placed.has(row))} />`
    }
    ${run.bucket_map && html`<${BucketMap} map=${run.bucket_map} showRows=${props.showRows} />`}
    <div class="beside">
      <${ColumnCounts} ...${props} />
      <${Schema} rows=${types.length > 0 ? types : run.schema.filter((row) => row.category)} />
    </div>
    <${Checks} title="Column hashes" rows=${hashes} />
    <${DifferingRows} ...${props} />
    <${Checks} title="Column statistics" rows=${run.profile}
      hint="Those that differ: ${count(differing)} of ${count(run.profile.length)}. They have no part in the verdict." />
    <${Queries} run=${run} />
  `;
}

/** Brings the differing rows into view. */
export function showGrid() {
  const grid = document.getElementById(GRID_ID);
  grid?.focus({ preventScroll: true });
  grid?.scrollIntoView({ block: "start" });
}

/**
 * Whether each result can be reached from its table's line, so that one list of them all is not needed.
 * @param {Run} run
 * @param {ResultControls} controls
 */
function isListedByTable({ results }, { tableAddress }) {
  const unnamed = results.filter((row) => !row.source_table && !row.target_table);
  return tableAddress !== undefined && unnamed.length <= 1;
}

/**
 * The one result that speaks for a pair of tables, if there is one.
 * @param {Run} run
 */
function leadOf({ results }) {
  if (results.length === 1) return results[0];
  const content = results.filter((row) => row.check_name === "content");
  return content.length === 1 ? content[0] : undefined;
}
