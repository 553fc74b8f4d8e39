// The differences of a run as rows, and which of them a filter selects.

import { members } from "../ui/value.js";

/** @type {RowFilter} */
export const EVERY_ROW = { table: "", kind: "", column: "", cause: "", text: "", bucket: "" };

/**
 * @typedef {object} DifferingRow
 * @property {number} position The place of its first entry in the run's `diffs`.
 * @property {string} kind
 * @property {string} key JSON text
 * @property {string | undefined} table
 * @property {Difference[]} cells
 * @property {(string | null)[] | undefined} values One for each of the run's columns.
 */

/**
 * Joins the changed cells of each row. A key can come twice, and then a column does too.
 * @param {Run} run
 */
export function differingRows(run) {
  const wholeRows = new Map(run.whole_rows.map((row) => [row.position, row.values]));
  /** @type {DifferingRow[]} */
  const rows = [];
  run.diffs.forEach((cell, position) => {
    const kind = cell.kind ?? "changed";
    const key = cell.row_key ?? "{}";
    const last = rows.at(-1);
    const continues =
      last?.kind === "changed" &&
      kind === "changed" &&
      last.key === key &&
      last.table === cell.source_table &&
      !wholeRows.has(position) &&
      last.cells.every((other) => other.column_name !== cell.column_name);
    if (continues) last.cells.push(cell);
    else rows.push({ position, kind, key, table: cell.source_table, cells: [cell], values: wholeRows.get(position) });
  });
  return rows;
}

/**
 * The span of the map that a filter names.
 * @param {Run} run
 * @param {RowFilter} filter
 */
export function spanOf(run, { bucket }) {
  return run.bucket_map?.spans.find((span) => String(span.first_bucket) === bucket);
}

/**
 * Whether a difference, or a finding, is of the kind, the column and the cause that a filter names.
 * @param {Difference | Finding} found
 * @param {RowFilter} filter
 */
export function fits(found, { table, kind, column, cause }) {
  const isOfTable = !table || !found.source_table || found.source_table === table;
  const isOfColumn = !column || found.column_name === column;
  return isOfTable && isOfColumn && (!kind || found.kind === kind) && (!cause || found.cause === cause);
}

/**
 * @param {DifferingRow[]} rows
 * @param {RowFilter} filter
 * @param {Run} run
 */
export function selected(rows, filter, run) {
  const span = spanOf(run, filter);
  const text = filter.text.toLowerCase();
  const isInSpan = (/** @type {DifferingRow} */ row) => {
    const key = members(row.key).find(([name]) => name === run.bucket_map?.range_column)?.[1];
    if (typeof key !== "string") return false;
    return !(span?.key_from && precedes(key, span.key_from)) && !(span?.key_to && precedes(span.key_to, key));
  };
  const holdsText = (/** @type {DifferingRow} */ row) => {
    const values = row.cells.flatMap((cell) => [cell.source_value, cell.target_value, cell.row_values]);
    return [row.key, ...values, ...(row.values ?? [])].some((each) => each?.toLowerCase().includes(text));
  };
  return rows.filter(
    (row) => row.cells.some((cell) => fits(cell, filter)) && (!span || isInSpan(row)) && (!text || holdsText(row)),
  );
}

/**
 * Keys of a range are integers, which may be too long for a float, or dates.
 * @param {string} a
 * @param {string} b
 */
function precedes(a, b) {
  return [a, b].every((key) => /^-?\d+$/.test(key)) ? BigInt(a) < BigInt(b) : a < b;
}

/**
 * The heading of a compared column: its expression, if it is mapped from one.
 * @param {Run} run
 * @param {string} name
 */
export function columnHeading(run, name) {
  return run.columns.find((column) => column.column_name === name)?.expression ?? name;
}
