// The rows of the verdict functions as tables. Each part draws nothing if the run has no row for it.

import { count, counted, sentence } from "../ui/format.js";
import { Badge, WORST_FIRST } from "../ui/states.js";
import { Paged, Table } from "../ui/table.js";
import { Value } from "../ui/value.js";
import { html } from "../ui/view.js";
import { Card, Code } from "../ui/widgets.js";
import { Scope, callsOf, scopeLines } from "./scope.js";

const PAGE_CHECKS = 25;
const PERCENT_DIGITS = [3, 6, 12];

/** @type {Record<string, string>} */
const CATEGORIES = {
  matched: "Matches",
  type_mismatch: "Types differ",
  missing_in_target: "Not in the target",
  missing_in_source: "Not in the source",
};

/**
 * @param {Row} row
 * @param {string} name
 */
export function text(row, name) {
  return String(row[name] ?? "");
}

/**
 * A result's difference and the limit that it is held to, both in the unit of its threshold.
 * @param {Row} row
 */
export function measured(row) {
  const [options = {}] = callsOf(row);
  const threshold = row.threshold ?? options.threshold;
  const limit = `${row.operator ?? options.operator ?? "<="} ${threshold ?? 0}`;
  const isGiven = "threshold" in options && row.difference_percent !== undefined;
  if (options.difference_type !== "percent" || row.difference_percent === undefined) {
    return { difference: String(row.difference ?? count(row.differences)), limit, isGiven };
  }
  const percent = Number(row.difference_percent);
  // It is not rounded to the threshold that it is just beyond.
  const rounded = PERCENT_DIGITS.map((digits) => Number(percent.toPrecision(digits)));
  const shown = rounded.find((each) => each !== Number(threshold)) ?? percent;
  const difference = `${shown.toLocaleString("en-US", { maximumSignificantDigits: 12 })}%`;
  return { difference, limit: `${limit}%`, isGiven };
}

/** @param {{rows: Row[]}} props The rows of `reconcile_schema`. */
export function Schema({ rows }) {
  const side = (/** @type {string} */ name) => (/** @type {Row} */ row) =>
    row[`${name}_column`] === undefined
      ? html`<span class="muted">–</span>`
      : html`<span class="name">${row[`${name}_column`]}</span> <span class="type">${row[`${name}_type`]}</span>`;
  /** @type {TableColumn<Row>[]} */
  const columns = [
    { title: "Source", class: "subject", cell: side("source") },
    { title: "Target", class: "subject", cell: side("target") },
    { title: "Compared as", class: "subject", cell: (row) => [text(row, "compared_as") || "–", note(row)] },
    {
      title: "Types",
      class: "fit",
      cell: (row) =>
        html`<${Badge} state=${isLeftOut(row) ? "skipped" : row.status} label=${CATEGORIES[text(row, "category")]} />`,
    },
  ];
  const faults = rows.filter((row) => row.status !== "pass").length;
  const leftOut = rows.filter(isLeftOut).length;
  const hint = [
    faults > 0 && `${count(faults)} of ${counted(rows.length, "column")} ${faults === 1 ? "does" : "do"} not match. `,
    leftOut > 0 && `${counted(leftOut, "column")} ${leftOut === 1 ? "is" : "are"} on one side only, and not compared.`,
    faults + leftOut === 0 && "Every column has a partner of a matching type.",
  ];
  const page = (/** @type {Row[]} */ some) => html`<${Table} label="Schema" columns=${columns} rows=${some} />`;
  return (
    rows.length > 0 &&
    html`<${Card} title="Schema" class="stacked labelled" hint=${hint}><${Paged} items=${rows}>${page}<//><//>`
  );
}

/**
 * Whether a column has no partner, and passes all the same.
 * @param {Row} row
 */
function isLeftOut(row) {
  return row.status === "pass" && text(row, "category").startsWith("missing_");
}

/**
 * A table that has the columns which some row has a value for. What needs a look comes first.
 * @param {{title: string, hint?: string, rows: Row[]}} props
 */
export function Checks({ title, hint, rows }) {
  if (rows.length === 0) return null;
  const tally = WORST_FIRST.map((state) => {
    const found = rows.filter((row) => row.status === state).length;
    return found > 0 && html`<${Badge} state=${state} label="${count(found)} ${state}" />`;
  });
  const columns = columnsFor(rows);
  const rank = (/** @type {Row} */ row) => WORST_FIRST.indexOf(text(row, "status"));
  const page = (/** @type {Row[]} */ some) => html`<${Table} label=${title} columns=${columns} rows=${some} />`;
  return html`<${Card} title=${title} class="check-rows stacked labelled" hint=${hint} actions=${tally}>
    <${Paged} items=${rows.toSorted((a, b) => rank(a) - rank(b))} size=${PAGE_CHECKS}>${page}<//>
  <//>`;
}

/**
 * @param {Row[]} rows
 * @returns {(TableColumn<Row> | false)[]}
 */
function columnsFor(rows) {
  const has = (/** @type {string} */ name) => rows.some((row) => row[name] !== undefined && row[name] !== null);
  const varies = (/** @type {string} */ name) => rows.some((row) => row[name] !== rows[0][name]);
  const value = (/** @type {Row} */ row, /** @type {string} */ name) =>
    html`<${Value} text=${name in row ? text(row, name) : null} />`;
  /** @type {(name: string, title: string, style?: string) => TableColumn<Row> | false} */
  const plain = (name, title, style = "name") => has(name) && { title, class: style, cell: (row) => text(row, name) };
  /** @type {(name: string, title: string) => TableColumn<Row> | false} */
  const worded = (name, title) => has(name) && { title, class: "fit", cell: (row) => sentence(text(row, name)) };
  /** @type {(name: string, title: string) => TableColumn<Row> | false} */
  const figure = (name, title) => has(name) && { title, class: "number", cell: (row) => count(row[name]) };
  /** @type {(name: string, title: string) => TableColumn<Row> | false} */
  const side = (name, title) =>
    (has("source_value") || has("target_value")) && {
      title,
      class: has("object") ? undefined : "number",
      cell: (row) => (name in row || "statistic" in row || "operator" in row) && value(row, name),
    };
  const grouped = new Set(rows.filter((row) => "group_key" in row).map((row) => row.check_name));
  const hasManyTables = varies("source_table") || varies("target_table");
  const hasLimit = (/** @type {Row} */ row) => "operator" in row || measured(row).isGiven;
  const needsSummary = (/** @type {Row} */ row) => !row.statistic || row.status === "error";
  const calls = rows.flatMap(callsOf);
  const shared = scopeLines(calls, true);
  const summary = (/** @type {Row} */ row) => html`
    ${needsSummary(row) && row.summary}${varies("notes") && note(row)}
    <${Scope} lines=${scopeLines(callsOf(row)).filter((line) => !shared.includes(line))} />
  `;
  return [
    { title: "Status", class: "fit", cell: (row) => html`<${Badge} state=${row.status} />` },
    hasManyTables && { title: "Tables", class: "name", cell: tablesOf },
    varies("check_name") && worded("check_name", "Check"),
    has("group_key") && { title: "Group", cell: (row) => grouped.has(row.check_name) && value(row, "group_key") },
    worded("object", "Object"),
    plain("name", "Name"),
    plain("column_name", "Column"),
    worded("statistic", "Statistic"),
    plain("rule", "Rule"),
    side("source_value", "Source"),
    side("target_value", "Target"),
    rows.some(hasLimit) && {
      title: "Difference",
      class: "number name",
      cell: (row) => hasLimit(row) && measured(row).difference,
    },
    rows.some(hasLimit) && { title: "Passes when", class: "fit", cell: (row) => hasLimit(row) && measured(row).limit },
    plain("source_hash", "Source hash", "name muted"),
    plain("target_hash", "Target hash", "name muted"),
    figure("rows_checked", "Rows checked"),
    figure("rows_failed", "Rows failed"),
    plain("sample_keys", "Sample keys"),
    (hasManyTables || has("missing")) && figure("differences", "Differences"),
    rows.some(needsSummary) && { title: "Summary", class: "prose", cell: summary },
  ];
}

/**
 * `source → target`, or the one that a result names.
 * @param {Row} row
 */
export function tablesOf(row) {
  return [row.source_table, row.target_table].filter(Boolean).join(" → ");
}

/** @param {Row} row */
export function note(row) {
  return Boolean(row.notes) && html`<p class="note">${row.notes}</p>`;
}

/** @param {{run: Run}} props */
export function Queries({ run }) {
  const [content, ...others] = run.results.filter((row) => row.source_drilldown_sql || row.target_drilldown_sql);
  const block = (/** @type {string} */ side) => {
    const query = text(content, `${side}_drilldown_sql`);
    return query && html`<${Code} label="${sentence(side)}: ${content[`${side}_table`]}" code=${query} />`;
  };
  const hint = [
    "Each runs as it stands in that side's own client, and selects the rows of the buckets that differ.",
    others.length > 0 && ` They are for the first of ${count(others.length + 1)} results that differ.`,
  ];
  // A query after the first runs only if that finds a difference.
  const sql = run.status === "pass" ? run.sql.slice(0, 1) : run.sql;
  return html`
    ${
      content &&
      html`<${Card} title="Drilldown SQL" hint=${hint}><div class="pair">${block("source")}${block("target")}</div><//>`
    }
    ${
      sql.length > 0 &&
      html`<${Card} title="The SQL of this run">
      <${Code} label="For any Postgres or Flight SQL client" code="${sql.join(";\n")};" />
    <//>`
    }
  `;
}
