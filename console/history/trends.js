// How a monitor, and each of its tables, stood over a range of time.
//
// Invariant: every run of the range has a part in a chart. Where runs share a point, the worst of them is drawn.

import { HOME, queryString } from "../client/address.js";
import { sql } from "../client/api.js";
import { literal } from "../client/sql.js";
import { count, counted } from "../ui/format.js";
import { Loaded, REFRESH_MS, useLoad } from "../ui/loading.js";
import { Badge } from "../ui/states.js";
import { Paged, Table } from "../ui/table.js";
import { html } from "../ui/view.js";
import { Card, Empty } from "../ui/widgets.js";
import { Chart, Legend } from "./chart.js";

const CHART_POINTS = 150;
const TABLE_POINTS = 60;
/** A range of more runs than this takes a while to read, and is refreshed less often. */
const MANY_RUNS = 5000;
const SLOW_REFRESH_MS = 30_000;
const PAGE_TABLES = 15;
/** Of several results, the one with the greatest index decides. */
const STATUSES = ["skipped", "pass", "fail", "error"];
const RANK = `CASE status ${STATUSES.map((status, rank) => `WHEN '${status}' THEN ${rank}`).join(" ")} END`;

/** @typedef {{monitor: string, since?: string, until?: string}} Range The times are RFC 3339. */
/** @typedef {{where: string, span: [number, number], runs: number, lastRunId: string}} Extent */

/**
 * A monitor's chart and, unless it `isBrief`, a trend for each of its tables.
 * @param {Range & {isBrief?: boolean}} props
 */
export function Trends({ monitor, since, until, isBrief }) {
  // Only this is asked for again and again. The charts are loaded anew when it has changed.
  const extent = useLoad((signal) => readExtent({ monitor, since, until }, signal), [monitor, since, until], {
    every: (last) => ((last?.runs ?? 0) > MANY_RUNS ? SLOW_REFRESH_MS : REFRESH_MS),
  });
  const title = isBrief ? html`<a href="${HOME}/history${withMonitor(monitor)}">${monitor}</a>` : monitor;
  const runs = extent.value?.runs ?? 0;
  const hint = runs > 0 && `Differences in ${counted(runs, "run")}`;
  const chart = (/** @type {Extent} */ value) =>
    value.runs > 0
      ? html`<${MonitorChart} monitor=${monitor} extent=${value} />`
      : html`<${Empty} title=${since || until ? "No run has ended in this time" : "No run has ended yet"} />`;
  return html`
    <${Card} title=${title} hint=${hint} actions=${runs > 0 && html`<${Legend} />`}><${Loaded} load=${extent}>${chart}<//><//>
    ${!isBrief && runs > 0 && html`<${TableTrends} extent=${extent.value} />`}
  `;
}

/** @param {string} monitor */
function withMonitor(monitor) {
  return queryString({ ...Object.fromEntries(new URLSearchParams(location.search)), before: "", monitor });
}

/**
 * @param {Range} range
 * @param {AbortSignal} signal
 * @returns {Promise<Extent>}
 */
async function readExtent({ monitor, since, until }, signal) {
  const conditions = [
    `monitor = ${literal(monitor)}`,
    "status NOT IN ('queued', 'running')",
    since && `started_at >= ${literal(since)}::timestamptz`,
    until && `started_at < ${literal(until)}::timestamptz`,
  ];
  const where = conditions.filter(Boolean).join(" AND ");
  const query = `
    SELECT count(*) AS runs, min(started_at) AS first, max(started_at) AS last, max(run_id) AS last_run_id
    FROM concord.runs WHERE ${where}`;
  const [{ runs, first, last, last_run_id: lastRunId }] = await sql(query, signal);
  return {
    where,
    span: [Date.parse(first ?? ""), Date.parse(last ?? "")],
    runs: Number(runs),
    lastRunId: lastRunId ?? "",
  };
}

/**
 * A query for the worst row of each stretch of time.
 * @param {string} from A query with `run_id`, `started_at`, `rank` and `differences`.
 * @param {string[]} series The columns that tell one chart from another.
 * @param {Extent} extent
 * @param {number} points
 */
function worstByTime(from, series, { span: [first, last], runs }, points) {
  const seconds = Math.max(0.001, (last - first) / points / 1000);
  const stretch = runs <= points ? "run_id" : `floor(extract(epoch FROM started_at)::float8 / ${seconds.toFixed(3)})`;
  return `
    SELECT * FROM (
      SELECT *, row_number() OVER (
        PARTITION BY ${[...series, stretch].join(", ")} ORDER BY rank DESC, differences DESC NULLS LAST, run_id DESC
      ) AS place FROM (${from})
    ) WHERE place = 1 ORDER BY started_at`;
}

/**
 * @param {SqlRow} row
 * @returns {import("./chart.js").Point}
 */
function pointOf({ run_id: runId, started_at: startedAt, rank, differences, source_table, target_table }) {
  return {
    time: Date.parse(startedAt ?? ""),
    status: STATUSES[Number(rank)],
    differences: differences === null ? null : Number(differences),
    runId: Number(runId),
    href: `${HOME}/runs/${runId}${source_table && target_table ? queryString({ source_table, target_table }) : ""}`,
  };
}

/** @param {{monitor: string, extent: Extent}} props */
function MonitorChart({ monitor, extent }) {
  const runs = `SELECT run_id, started_at, ${RANK} AS rank, differences FROM concord.runs WHERE ${extent.where}`;
  const query = worstByTime(runs, [], extent, CHART_POINTS);
  const load = useLoad((signal) => sql(query, signal), [query, extent.runs, extent.lastRunId]);
  const chart = (/** @type {SqlRow[]} */ rows) =>
    html`<${Chart} label="${monitor} over ${counted(extent.runs, "run")}" points=${rows.map(pointOf)} span=${extent.span} />`;
  return html`<${Loaded} load=${load}>${chart}<//>`;
}

/**
 * A query with a row for each table in each run. A result that names no table goes by the name of its check.
 * @param {Extent} extent
 */
function tableRuns({ where }) {
  // The groups of one check add up. Several checks count the same rows again.
  return `
    SELECT name, source_table, target_table, run_id, started_at, max(rank) AS rank, max(differences) AS differences
    FROM (
      SELECT coalesce(nullif(concat_ws(' → ', source_table, target_table), ''), 'Check ' || monitor_check) AS name,
        source_table, target_table, run_id, started_at, monitor_check, check_name, max(${RANK}) AS rank,
        CASE WHEN count(group_key) > 0 THEN sum(differences) ELSE max(differences) END AS differences
      FROM concord.results WHERE ${where} GROUP BY 1, 2, 3, 4, 5, 6, 7
    ) GROUP BY 1, 2, 3, 4, 5`;
}

/** @param {{extent: Extent}} props */
function TableTrends({ extent }) {
  const query = `
    SELECT name, count(*) AS runs, max(run_id) AS last_run_id, last_value(rank ORDER BY run_id) AS last_rank,
      count(*) FILTER (WHERE rank = ${STATUSES.indexOf("fail")}) AS fails,
      count(*) FILTER (WHERE rank = ${STATUSES.indexOf("error")}) AS errors
    FROM (${tableRuns(extent)}) GROUP BY name ORDER BY fails + errors DESC, name`;
  const tables = useLoad((signal) => sql(query, signal), [query, extent.runs, extent.lastRunId]);
  const page = (/** @type {SqlRow[]} */ rows) => html`<${TrendTable} tables=${rows} extent=${extent} />`;
  const list = (/** @type {SqlRow[]} */ rows) => html`<${Paged} items=${rows} size=${PAGE_TABLES}>${page}<//>`;
  return html`<${Card} title="Trend of each table" class="stacked" hint="Those that did not pass most often come first.">
    <${Loaded} load=${tables}>${list}<//>
  <//>`;
}

/** @param {{tables: SqlRow[], extent: Extent}} props */
function TrendTable({ tables, extent }) {
  const names = tables.map((table) => literal(table.name ?? "")).join(", ");
  const query = worstByTime(
    `SELECT * FROM (${tableRuns(extent)}) WHERE name IN (${names})`,
    ["name"],
    extent,
    TABLE_POINTS,
  );
  const load = useLoad(async (signal) => (names ? sql(query, signal) : []), [query, extent.runs, extent.lastRunId]);
  // A table that the last run did not reach, as when a source is down, has no verdict to show.
  const lastVerdict = (/** @type {SqlRow} */ table) =>
    table.last_run_id === extent.lastRunId
      ? html`<${Badge} state=${STATUSES[Number(table.last_rank)]} />`
      : html`<span class="muted">Not in the last run</span>`;
  const table = (/** @type {SqlRow[]} */ rows) => {
    const trend = (/** @type {SqlRow} */ { name }) =>
      html`<${Chart} isSmall label=${name} span=${extent.span} points=${rows.filter((row) => row.name === name).map(pointOf)} />`;
    /** @type {TableColumn<SqlRow>[]} */
    const columns = [
      { title: "Tables", class: "name subject", cell: (each) => each.name },
      { title: "Last run", class: "fit", cell: lastVerdict },
      { title: "Fail", class: "number fit minor", cell: (each) => count(each.fails) },
      { title: "Error", class: "number fit minor", cell: (each) => count(each.errors) },
      { title: "Runs", class: "number fit minor", cell: (each) => count(each.runs) },
      { title: "Differences", class: "trend", cell: trend },
    ];
    return html`<${Table} label="Trend of each table" columns=${columns} rows=${tables} />`;
  };
  return html`<${Loaded} load=${load}>${table}<//>`;
}
