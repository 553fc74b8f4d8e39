// Sample rows of each side, and the filter that selects them.

import { sql } from "../client/api.js";
import { selectFrom } from "../client/sql.js";
import { onEnter } from "../ui/fields.js";
import { sentence } from "../ui/format.js";
import { Loaded, useLoad } from "../ui/loading.js";
import { Table } from "../ui/table.js";
import { Value, members } from "../ui/value.js";
import { html, useState } from "../ui/view.js";
import { Button, Card, Empty } from "../ui/widgets.js";
import { OptionField, only, takes } from "./options.js";

const SAMPLE_ROWS = 5;
const TYPING_PAUSE_MS = 150;
export const FILTERS = ["filter", "source_filter", "target_filter"];

/**
 * The options that every function of two sides takes, but for those that choose among columns.
 * @param {OptionSchemas} schemas
 * @param {Options} options
 */
export function sideOptions(schemas, options) {
  const chooses = ["key", "key_index", "infer_key", "columns", "ignore_columns", "max_diffs", "on_fail"];
  const isShared = (/** @type {string} */ name) => takes(schemas, "schema", name) && takes(schemas, "metric", name);
  return only(options, (name) => isShared(name) && !chooses.includes(name));
}

/** @param {import("./options.js").OptionProps & {source: string, target: string}} props */
export function RowsCard({ source, target, ...props }) {
  const { schemas, options } = props;
  const [previews, setPreviews] = useState(0);
  const preview = () => setPreviews(previews + 1);
  const read = (/** @type {AbortSignal} */ signal) => {
    // While only one table is chosen, it stands on both sides.
    const sides = [source || target, target || source];
    const given = source && target ? sideOptions(schemas, options) : only(options, (name) => name === "mask_columns");
    return sql(selectFrom("reconcile_preview", sides, { ...given, max_rows: SAMPLE_ROWS }), signal);
  };
  // A filter is SQL, which is not sent while it is being typed. A mask takes effect at once.
  const inputs = [source, target, previews, JSON.stringify([options.mask_columns, options.mapping])];
  const rows = useLoad(read, inputs, { delay: TYPING_PAUSE_MS });
  const filter = (/** @type {string} */ name) =>
    html`<${OptionField} ...${props} name=${name} class="name" onKeyDown=${onEnter(preview)}
      placeholder=${name === "filter" ? "such as: amount > 0" : undefined} />`;
  const filters = html`<div class="filter-row">${FILTERS.map(filter)}<${Button} onClick=${preview}>Preview<//></div>`;
  const samples = (/** @type {SqlRow[]} */ all) => html`<div class="pair samples">
    <${Sample} side="source" name=${source} all=${all} />
    <${Sample} side="target" name=${target} all=${all} />
  </div>`;
  return html`<${Card} title="Rows" hint="The first rows that the filter and the window select.">
    ${source && target && filters}
    <${Loaded} load=${rows}>${samples}<//>
  <//>`;
}

/** @param {{side: string, name: string, all: SqlRow[]}} props */
function Sample({ side, name, all }) {
  if (!name) return html`<${Empty} title="Choose the ${side}" />`;
  const records = all.filter((row) => row.side === side);
  const rows = records.map((row) => members(row.row_values ?? "{}"));
  /** @type {TableColumn<(typeof rows)[number]>[]} */
  const columns = (rows[0] ?? []).map(([title], at) => ({
    title: html`<span class="name">${title}</span>`,
    cell: (row) => html`<${Value} text=${row[at][1]} name=${title} />`,
  }));
  const { window_from: from, window_to: to } = records[0] ?? {};
  const body =
    rows.length > 0
      ? html`<${Table} label="${sentence(side)} rows" columns=${columns} rows=${rows} />`
      : html`<${Empty} title="No row is selected" />`;
  return html`<figure class="code">
    <figcaption>
      <span>${sentence(side)}: <span class="name">${name}</span>${to && `, after ${from ?? "the start"} and up to ${to}`}</span>
    </figcaption>
    ${body}
  </figure>`;
}
