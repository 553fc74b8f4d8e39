// The runs, newest first, under the monitors' charts. All that narrows or pages the list is in the address.

import { HOME, queryString, useQuery } from "../client/address.js";
import { get, sql } from "../client/api.js";
import { MODES } from "../compare/modes.js";
import { Scope } from "../result/scope.js";
import { subjectOf } from "../result/verdict.js";
import { Input, Select } from "../ui/fields.js";
import { Time, count, duration, modeName, sentence } from "../ui/format.js";
import { Loaded, REFRESH_MS, useLoad } from "../ui/loading.js";
import { Badge, Tally } from "../ui/states.js";
import { Paged, Table } from "../ui/table.js";
import { html, useMemo } from "../ui/view.js";
import { Button, Card, Empty, PageTitle } from "../ui/widgets.js";
import { readScopes } from "./scopes.js";
import { Trends } from "./trends.js";

const PAGE_CHARTS = 4;
const TYPING_PAUSE_MS = 150;
const HOUR_MS = 3_600_000;
const STATUSES = ["pass", "fail", "error", "skipped", "running"];
const NO_FILTER = { search: "", status: "", monitor: "", mode: "", range: "", from: "", to: "", before: "" };

/** @type {Record<string, [label: string, hours: number]>} */
const RANGES = {
  hour: ["The last hour", 1],
  day: ["The last 24 hours", 24],
  week: ["The last 7 days", 7 * 24],
  month: ["The last 30 days", 30 * 24],
};

/** @typedef {typeof NO_FILTER} Filter */
/** @typedef {{runs: RunSummary[], next: number | null, scopes: Map<number, string[]>}} RunList */

export function HistoryPage() {
  const [filter, setFilter] = useQuery(NO_FILTER);
  const { search, status, monitor, mode, range, from, to, before } = filter;
  const { since, until } = useMemo(() => timesOf(filter), [range, from, to]);
  const names = useLoad((signal) => sql("SELECT name FROM concord.monitors ORDER BY name", signal), [], {
    every: 5 * REFRESH_MS,
  });
  const monitors = names.value?.map((row) => row.name ?? "") ?? [];
  const query = { table: search.trim(), status, monitor, mode, since, until, before };
  const runs = useLoad((signal) => readRuns(query, signal), Object.values(query), {
    every: REFRESH_MS,
    delay: search ? TYPING_PAUSE_MS : 0,
  });
  const charts = (/** @type {string[]} */ page) =>
    html`<div class="charts">
      ${page.map((name) => html`<${Trends} key=${name} monitor=${name} since=${since} until=${until} isBrief />`)}
    </div>`;
  // While the list is searched, it is what the user looks at.
  const showsCharts = !monitor && !search && !status && !mode && !before && monitors.length > 0;
  const list = (/** @type {RunList} */ value) => html`<${Runs} ...${value} filter=${filter} setFilter=${setFilter} />`;
  return html`
    <${PageTitle} title="History" about="The runs of monitors, of the API and of this console. The page keeps itself up to date." />
    <${Filters} filter=${filter} setFilter=${setFilter} monitors=${monitors} />
    ${monitor && html`<${Trends} key=${monitor} monitor=${monitor} since=${since} until=${until} />`}
    ${showsCharts && html`<${Paged} items=${monitors} size=${PAGE_CHARTS}>${charts}<//>`}
    <${Card} title="Runs" class="runs stacked" hint=${search && status && "The status that you chose is that of the table."}>
      <${Loaded} load=${runs}>${list}<//>
    <//>
  `;
}

/**
 * The start and the end of the chosen range. Dates are in the reader's time zone, and both are included.
 * @param {Filter} filter
 * @returns {{since?: string, until?: string}}
 */
function timesOf({ range, from, to }) {
  if (Object.hasOwn(RANGES, range)) return { since: new Date(Date.now() - RANGES[range][1] * HOUR_MS).toISOString() };
  const midnight = (/** @type {string} */ date, /** @type {number} */ daysLater) => {
    const time = new Date(`${date}T00:00`);
    time.setDate(time.getDate() + daysLater);
    return /^\d{4}-/.test(date) && !Number.isNaN(time.getTime()) ? time.toISOString() : undefined;
  };
  return range === "dates" ? { since: midnight(from, 0), until: midnight(to, 1) } : {};
}

/**
 * A page of runs, with the options that were in force in each.
 * @param {Record<string, string | undefined>} query
 * @param {AbortSignal} signal
 * @returns {Promise<RunList>}
 */
async function readRuns(query, signal) {
  /** @type {Omit<RunList, "scopes">} */
  const { runs, next } = await get("/reconciliation/runs", query, signal);
  const ids = runs.map((run) => run.run_id);
  return { runs, next, scopes: await readScopes(ids, signal) };
}

/** @typedef {{filter: Filter, setFilter: (changes: Partial<Filter>) => void}} FilterProps */

/** @param {FilterProps & {monitors: string[]}} props */
function Filters({ filter, setFilter, monitors }) {
  const bound = (/** @type {keyof Filter} */ name) => ({
    value: filter[name],
    onValue: (/** @type {string} */ value) => setFilter({ [name]: value, before: "" }),
  });
  /** @type {(name: keyof Filter, values: string[], label?: (value: string) => string) => View} */
  const menu = (name, values, label = String) =>
    html`<${Select} aria-label=${sentence(name)} ...${bound(name)}
      choices=${[["", `Any ${name}`], ...values.map((value) => [value, label(value)])]} />`;
  const ranges = [
    ["", "Any time"],
    ...Object.entries(RANGES).map(([name, [label]]) => [name, label]),
    ["dates", "Between dates…"],
  ];
  const dates = html`
    <${Input} type="date" aria-label="First day" ...${bound("from")} />
    <${Input} type="date" aria-label="Last day" ...${bound("to")} />
  `;
  return html`<div class="filters" role="search">
    <${Input} type="search" placeholder="Search tables" aria-label="Search tables" ...${bound("search")} />
    ${menu("status", STATUSES, sentence)}
    ${menu("mode", [...Object.keys(MODES), "scheduled", "manual"], modeName)}
    ${(monitors.length > 0 || filter.monitor) && menu("monitor", monitors)}
    <${Select} aria-label="Time" choices=${ranges} ...${bound("range")} />
    ${filter.range === "dates" && dates}
  </div>`;
}

/** @param {FilterProps & RunList} props */
function Runs({ runs, next, scopes, filter, setFilter }) {
  if (runs.length === 0) {
    return Object.values(filter).some(Boolean)
      ? html`<${Empty} title="No run matches"><${Button} onClick=${() => setFilter(NO_FILTER)}>Clear the filters<//><//>`
      : html`<${Empty} title="Nothing has run yet"><a href=${HOME}>Compare two tables</a>, and the run will be listed here.<//>`;
  }
  const search = filter.search.trim().toLowerCase();
  const subject = (/** @type {RunSummary} */ run) => {
    const found =
      search && run.tables.length > 1 ? run.tables.filter((pair) => pair.toLowerCase().includes(search)) : [];
    const [source, target] = found.length === 1 ? found[0].split(" → ") : [];
    const oneTable = queryString({ source_table: source, target_table: target });
    return html`
      <span class="name">${subjectOf(run) || "–"}</span>
      ${target && html`<p><a class="name" href="${HOME}/runs/${run.run_id}${oneTable}">${found[0]}</a></p>`}
      ${run.overview.consistent < run.overview.total && run.overview.total > 1 && html`<p class="tally"><${Tally} overview=${run.overview} /></p>`}
      ${run.status === "error" && run.overview.total <= 1 && html`<p class="note">${run.summary}</p>`}
      <${Scope} lines=${scopes.get(run.run_id) ?? []} />
    `;
  };
  /** @type {TableColumn<RunSummary>[]} */
  const columns = [
    { title: "Run", class: "fit", cell: (run) => html`<a href="${HOME}/runs/${run.run_id}">Run ${run.run_id}</a>` },
    { title: "Status", class: "fit", cell: (run) => html`<${Badge} state=${run.status} />` },
    { title: "Tables", class: "subject", cell: subject },
    {
      title: "Mode",
      class: "origin",
      cell: (run) =>
        run.monitor === null ? modeName(run.mode) : html`Monitor <span class="name">${run.monitor}</span>`,
    },
    { title: "Started", class: "fit", cell: (run) => html`<${Time} at=${run.started_at} />` },
    { title: "Duration", class: "number fit minor", cell: (run) => duration(run.duration_ms) },
    { title: "Source rows", class: "number minor", cell: (run) => count(run.source_rows) },
    { title: "Target rows", class: "number minor", cell: (run) => count(run.target_rows) },
    { title: "Differences", class: "number minor", cell: (run) => count(run.differences) },
  ];
  return html`
    <${Table} label="Runs" columns=${columns} rows=${runs} rowKey=${(/** @type {RunSummary} */ run) => run.run_id} />
    <div class="pager">
      ${filter.before && html`<${Button} onClick=${() => setFilter({ before: "" })}>Newest runs<//>`}
      ${next !== null && html`<${Button} onClick=${() => setFilter({ before: String(next) })}>Older runs<//>`}
    </div>
  `;
}
