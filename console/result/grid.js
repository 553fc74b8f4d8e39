// The differing rows, with their changed cells marked. Only the page in view is drawn.

import { Checkbox, Input, Select } from "../ui/fields.js";
import { count, counted, sentence } from "../ui/format.js";
import { Badge } from "../ui/states.js";
import { Paged, Table } from "../ui/table.js";
import { Value, members } from "../ui/value.js";
import { html, useMemo, useState } from "../ui/view.js";
import { Button, Card, Empty } from "../ui/widgets.js";
import { keyRange } from "./bucket-map.js";
import { EVERY_ROW, columnHeading, differingRows, fits, selected, spanOf } from "./rows.js";

export const GRID_ID = "differing-rows";
const PAGE_ROWS = 25;
const NONE_KEPT =
  "They were counted, but none was kept: the run was told to keep none, or a source lets no values out.";

/** @typedef {import("./rows.js").DifferingRow} DifferingRow */
/** @typedef {{ticked: Set<Difference>, cellsOf: (row: DifferingRow) => Difference[], tick: (rows: DifferingRow[], isTicked: boolean) => void}} Ticks */

/** @param {ResultControls & {run: Run}} props */
export function DifferingRows({ run, filter, onFilter, download, signOff }) {
  const rows = useMemo(() => differingRows(run), [run]);
  const filterText = JSON.stringify(filter);
  const found = useMemo(() => selected(rows, filter, run), [rows, filterText]);
  const [ticked, setTicked] = useState(() => /** @type {Set<Difference>} */ (new Set()));
  if (rows.length === 0) return run.truncated && html`<${Card} title="Differing rows" hint=${NONE_KEPT} />`;

  // Under a filter by column or cause, a tick leaves the row's other cells open.
  const cellsOf = (/** @type {DifferingRow} */ row) => row.cells.filter((cell) => fits(cell, filter));
  /** @type {Ticks["tick"]} */
  const tick = (some, isTicked) => {
    const next = new Set(ticked);
    for (const cell of some.flatMap(cellsOf)) next[isTicked ? "add" : "delete"](cell);
    setTicked(next);
  };
  const ticks = signOff && { ticked, cellsOf, tick };
  const hasValues = run.diffs.some((each) => each.column_name ?? each.row_values) || run.whole_rows.length > 0;
  const legend = html`In a changed cell the source is above the target. <${Value} text=${null} /> is NULL, <${Value} text="" /> the empty text, and <${Value} text=" " /> a space.`;
  const page = (/** @type {DifferingRow[]} */ some) => html`<${Grid} run=${run} rows=${some} ticks=${ticks} />`;
  const list =
    found.length > 0
      ? html`<${Paged} key=${filterText} items=${found} size=${PAGE_ROWS}>${page}<//>`
      : html`<${Empty} title=${run.truncated ? "No row that was kept matches" : "No row matches"}>
          <${Button} onClick=${() => onFilter(EVERY_ROW)}>Clear the filters<//>
        <//>`;
  const tickBar = html`<div class="tick-bar">
    <span role="status">${counted(ticked.size, "difference")} ticked</span>
    <${Button} class="small" onClick=${() => tick(found, true)}>Tick all ${counted(found.length, "row")}<//>
    <${Button} class="small" onClick=${() => setTicked(new Set())}>Untick all<//>
    <${Button} class="small primary" onClick=${() => signOff?.(run.diffs.filter((cell) => ticked.has(cell)))}>Sign off…<//>
  </div>`;
  return html`<${Card} id=${GRID_ID} title="Differing rows (${count(rows.length)})" actions=${download}
    hint=${hasValues ? legend : "This run kept keys, and no values."}>
    ${run.truncated && html`<${CutNotice} run=${run} filter=${filter} listed=${found.length} />`}
    <${Filters} run=${run} filter=${filter} onFilter=${onFilter} />
    <div class="grid stacked labelled">${list}</div>
    ${ticked.size > 0 && tickBar}
  <//>`;
}

/** @param {{run: Run, filter: RowFilter, listed: number}} props */
function CutNotice({ run, filter, listed }) {
  const isOnePattern = (filter.column || (filter.kind && filter.kind !== "changed")) && !filter.text && !filter.bucket;
  const findings = isOnePattern ? run.findings.filter((finding) => fits(finding, filter)) : [];
  const all = findings.reduce((sum, finding) => sum + finding.row_count, 0);
  const share = listed < all ? `${count(listed)} of the ${count(all)}` : "all of the";
  return html`<p class="notice">
    Only ${counted(run.diffs.length, "difference")} ${run.diffs.length === 1 ? "is" : "are"} listed. The counts above are complete.
    ${all > 0 && ` The list has ${share} rows that the findings count for this filter.`}
  </p>`;
}

/** @param {Pick<ResultControls, "filter" | "onFilter"> & {run: Run}} props */
function Filters({ run, filter, onFilter }) {
  /**
   * @param {"table" | "kind" | "column" | "cause"} name
   * @param {"source_table" | "kind" | "column_name" | "cause"} member
   */
  const menu = (name, member, label = (/** @type {string} */ text) => text) => {
    const names = [...new Set(run.diffs.flatMap((difference) => difference[member] ?? []))];
    const choices = [["", `Any ${name}`], ...names.map((each) => [each, label(each)])];
    const choose = (/** @type {string} */ chosen) => onFilter({ [name]: chosen });
    const select = html`<${Select} aria-label=${sentence(name)} choices=${choices} value=${filter[name]} onValue=${choose} />`;
    return names.length > 0 && select;
  };
  const span = spanOf(run, filter);
  const range = span && keyRange(span, run.bucket_map?.range_column ?? "");
  const label = "Search keys and values";
  return html`<div class="filters">
    <${Input} type="search" placeholder=${label} aria-label=${label} value=${filter.text}
      onValue=${(/** @type {string} */ text) => onFilter({ text })} />
    ${menu("table", "source_table")}
    ${menu("kind", "kind", sentence)}
    ${menu("column", "column_name", (name) => columnHeading(run, name))}
    ${menu("cause", "cause", sentence)}
    ${range && html`<${Button} class="wraps" title="Show every key" onClick=${() => onFilter({ bucket: "" })}>${range} ✕<//>`}
  </div>`;
}

/** @param {{run: Run, rows: DifferingRow[], ticks?: Ticks}} props */
function Grid({ run, rows, ticks }) {
  const compared = run.columns.map((column) => column.column_name);
  const keys = new Map(rows.map((row) => [row, new Map(members(row.key))]));
  const valuesOf = (/** @type {DifferingRow} */ { values, cells }) =>
    new Map(cells[0].row_values ? members(cells[0].row_values) : values?.map((value, at) => [compared[at], value]));
  const values = new Map(rows.map((row) => [row, valuesOf(row)]));
  const namesIn = (/** @type {typeof keys} */ maps) => [...maps.values()].flatMap((map) => [...map.keys()]);
  const changed = new Set(rows.flatMap((row) => row.cells.flatMap((cell) => cell.column_name ?? [])));
  // What changed comes first, so that it is in view however wide the table is.
  const names = new Set([
    ...namesIn(keys),
    ...compared.filter((name) => changed.has(name)),
    ...changed,
    ...namesIn(values),
  ]);

  const cell = (/** @type {DifferingRow} */ row, /** @type {string} */ name) => {
    const difference = row.cells.find((each) => each.column_name === name);
    if (difference) return html`<${Change} difference=${difference} />`;
    const key = keys.get(row)?.get(name);
    if (key !== undefined) return html`<span class="key"><${Value} text=${key} name=${name} /></span>`;
    const text = values.get(row)?.get(name);
    const style = row.kind === "changed" ? "unchanged" : undefined;
    return text !== undefined && html`<span class=${style}><${Value} text=${text} name=${name} /></span>`;
  };
  /** @type {(some: DifferingRow[], label: string) => View} */
  const tickBox = (some, label) =>
    html`<${Checkbox} aria-label=${label} onValue=${(/** @type {boolean} */ isTicked) => ticks?.tick(some, isTicked)}
      value=${some.every((row) => ticks?.cellsOf(row).every((each) => ticks.ticked.has(each)))} />`;
  const causes = (/** @type {DifferingRow} */ row) => [...new Set(row.cells.flatMap((each) => each.cause ?? []))];
  /** @type {(TableColumn<DifferingRow> | false)[]} */
  const columns = [
    ticks !== undefined && {
      title: tickBox(rows, "Tick this page"),
      class: "fit tick",
      cell: (row) => tickBox([row], `Tick ${row.key}`),
    },
    { title: "Difference", class: "fit", cell: (row) => html`<${Badge} state=${row.kind} />` },
    rows.some((row) => causes(row).length > 0) && {
      title: "Cause",
      class: "muted fit",
      cell: (row) => causes(row).map(sentence).join(", "),
    },
    rows.some((row) => row.table) && { title: "Table", class: "name", cell: (row) => row.table },
    ...[...names].map((name) => ({
      title: html`<span class="name">${columnHeading(run, name)}</span>`,
      label: columnHeading(run, name),
      cell: (/** @type {DifferingRow} */ row) => cell(row, name),
    })),
  ];
  const rowKey = (/** @type {DifferingRow} */ row) => row.position;
  return html`<${Table} label="Differing rows" columns=${columns} rows=${rows} rowKey=${rowKey} />`;
}

/** @param {{difference: Difference}} props */
function Change({ difference: { column_name: column, source_value: source, target_value: target } }) {
  /** @type {(side: string, text: string | null, other: string | null) => View} */
  const line = (side, text, other) => html`<div class=${side}>
    <abbr title=${sentence(side)}>${sentence(side)[0]}</abbr>
    <span><${Value} text=${text} other=${other} name="${column} in the ${side}" /></span>
  </div>`;
  return html`<div class="change">${line("source", source, target)}${line("target", target, source)}</div>`;
}
