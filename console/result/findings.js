// The patterns among a run's differences, and the columns that they are in.

import { count, counted } from "../ui/format.js";
import { Badge } from "../ui/states.js";
import { Paged, Table } from "../ui/table.js";
import { html } from "../ui/view.js";
import { Button, Card } from "../ui/widgets.js";
import { columnHeading } from "./rows.js";

/** @typedef {((filter: Partial<RowFilter>) => void) | null} ShowRows */

const PAGE_FINDINGS = 12;

/** @param {Pick<ResultControls, "applyHint" | "tableAddress"> & {run: Run, showRows: ShowRows}} props */
export function Findings({ run, showRows, applyHint, tableAddress }) {
  const hasManyTables = run.overview.total > 1;
  const rowsButton = (/** @type {Finding} */ finding) => {
    const { source_table: table, kind, column_name: column, cause, summary } = finding;
    // Rows without a key are listed as missing and extra, whatever the finding makes of them.
    const filter = finding.by_nearest_row ? { text: "" } : { kind, column: column ?? "", cause: cause ?? "" };
    const label = `Show rows: ${summary}`;
    const target = run.results.find((row) => row.source_table === table)?.target_table;
    // The list on this page may end before that table's rows begin.
    if (hasManyTables && tableAddress && target) {
      return html`<a class="button small" href=${tableAddress(table, String(target), filter)} aria-label=${label}>Show rows</a>`;
    }
    const show = () => showRows?.({ ...filter, table: hasManyTables ? table : "" });
    return showRows && html`<${Button} class="small" aria-label=${label} onClick=${show}>Show rows<//>`;
  };
  const item = (/** @type {Finding} */ finding) => {
    const { hint, hint_options: options = {}, segment, net_difference: net } = finding;
    const apply = html`<${Button} class="small" aria-label="Apply and run again: ${hint}"
      onClick=${() => applyHint?.(finding)}>Apply and run again<//>`;
    return html`<li>
      <${Badge} state=${finding.kind} />
      <div>
        <strong>${hasManyTables && `${finding.source_table}: `}${finding.summary}</strong>
        <p class="example">${finding.example}</p>
        ${segment && html`<p class="muted">${shareInSegment(finding)} <code>${segment}</code></p>`}
        ${net && html`<p class="muted">Net difference, target less source: <code>${signed(net)}</code></p>`}
        ${hint && html`<p class="muted">Accept with <code>${hint}</code></p>`}
      </div>
      <div class="actions">${Object.keys(options).length > 0 && applyHint && apply}${rowsButton(finding)}</div>
    </li>`;
  };
  const list = (/** @type {Finding[]} */ page) => html`<ul class="findings">${page.map(item)}</ul>`;
  const card = html`<${Card} title="Findings"><${Paged} items=${run.findings} size=${PAGE_FINDINGS}>${list}<//><//>`;
  return run.findings.length > 0 && card;
}

/** @param {Finding} finding */
function shareInSegment({ segment_rows: rows, row_count: all }) {
  if (typeof rows !== "number") return "Where";
  return rows === all ? "All where" : `${count(rows)} of them where`;
}

/** @param {string} number */
function signed(number) {
  return /^[\d.]*[1-9]/.test(number) ? `+${number}` : number;
}

/** @param {{run: Run, showRows: ShowRows}} props */
export function ColumnCounts({ run, showRows }) {
  const most = Math.max(0, ...run.columns.map((column) => column.changed));
  const differing = run.columns.filter((column) => column.changed > 0).length;
  const name = (/** @type {Run["columns"][number]} */ { column_name: column, changed }) => {
    const heading = columnHeading(run, column);
    if (changed === 0 || !showRows) return heading;
    return html`<button type="button" class="link" onClick=${() => showRows({ column })}>${heading}</button>`;
  };
  /** @type {TableColumn<Run["columns"][number]>[]} */
  const columns = [
    { title: "Column", class: "name subject", cell: name },
    { title: "Rows changed", class: "number fit", cell: ({ changed }) => count(changed) },
    {
      title: "",
      class: "share",
      cell: ({ changed }) => changed > 0 && html`<div class="bar" style=${{ "--share": changed / most }} />`,
    },
  ];
  const page = (/** @type {Run["columns"]} */ rows) =>
    html`<${Table} label="Differences by column" columns=${columns} rows=${rows} />`;
  const card = html`<${Card} title="Differences by column"
    hint="${count(differing)} of ${counted(run.columns.length, "column")} changed.">
    <${Paged} items=${run.columns.toSorted((a, b) => b.changed - a.changed)}>${page}<//>
  <//>`;
  return most > 0 && card;
}
