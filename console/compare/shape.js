// What two tables are like, and which of their columns an option names.

import { get, sql } from "../client/api.js";
import { columnItem, namesOf, selectFrom } from "../client/sql.js";
import { only } from "./options.js";

/**
 * The two tables before any mapping.
 * @typedef {object} Shape
 * @property {SqlRow[]} schema The rows of `reconcile_schema`.
 * @property {string[]} sourceColumns
 * @property {string[]} targetColumns
 * @property {Table["unique_indexes"]} indexes Of both sides, in the order in which a check tries them.
 */

/**
 * The options without which a file's columns cannot be read.
 * @param {Options} options
 */
export function fileOptions(options) {
  return only(options, (name) => /^(separator|encoding|header_row|sheet|null_text|quoting|footer_rows)$/.test(name));
}

/**
 * @param {Draft} draft
 * @param {AbortSignal} signal
 * @returns {Promise<Shape>}
 */
export async function readShape({ source, target, options }, signal) {
  const indexesOf = async (/** @type {string} */ search) => {
    /** @type {{tables: Table[]}} */
    const { tables } = await get("/reconciliation/tables", { search }, signal);
    return tables.find((table) => table.name.toLowerCase() === search.toLowerCase())?.unique_indexes ?? [];
  };
  const described = sql(selectFrom("reconcile_schema", [source, target], fileOptions(options)), signal);
  const [schema, ...indexes] = await Promise.all([described, indexesOf(source), indexesOf(target)]);
  const bySize = indexes.flatMap((side) => side.toSorted((a, b) => a.columns.length - b.columns.length));
  return {
    schema,
    sourceColumns: schema.flatMap((row) => row.source_column ?? []),
    targetColumns: schema.flatMap((row) => row.target_column ?? []),
    indexes: bySize.toSorted((a, b) => Number(b.is_primary) - Number(a.is_primary)),
  };
}

/**
 * The item of an option that names a column, by its name or by a pattern.
 * @param {OptionValue | undefined} option
 * @param {string} column
 */
export function itemNaming(option, column) {
  const pattern = (/** @type {string} */ item) =>
    new RegExp(`^${item.replace(/[$()+.?[\\\]^{|}]/g, "\\$&").replaceAll("*", ".*")}$`, "is");
  return namesOf(option).find((item) => item === columnItem(column) || pattern(item).test(column));
}

/**
 * An option's columns with one put in or taken out.
 * @param {OptionValue | undefined} option
 * @param {string} column
 * @param {boolean} isIn
 */
export function toggled(option, column, isIn) {
  const others = namesOf(option).filter((item) => item.toLowerCase() !== columnItem(column).toLowerCase());
  return isIn ? [...others, columnItem(column)] : others;
}

/**
 * The index that a check takes for its key when it is given none. It passes over one with an ignored column.
 * @param {Options} options
 * @param {Shape} shape
 */
export function suggestedIndex(options, { indexes }) {
  return indexes.find(({ columns }) => columns.every((column) => !itemNaming(options.ignore_columns, column)));
}

/**
 * The columns of the key that a run with these options will have, unless it infers one.
 * @param {Options} options
 * @param {Shape} shape
 */
export function keyColumns(options, shape) {
  if (options.key) return shape.sourceColumns.filter((column) => itemNaming(options.key, column));
  const named = shape.indexes.find((index) => index.name === options.key_index);
  return (named ?? suggestedIndex(options, shape))?.columns ?? [];
}
