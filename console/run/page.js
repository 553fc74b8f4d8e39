// The page of one run, a monitor's too: its progress while it is under way, then its result.

import { HOME, queryString, useQuery } from "../client/address.js";
import { call, get, sql, startRun } from "../client/api.js";
import { literal } from "../client/sql.js";
import { formAddress, routeFor } from "../compare/modes.js";
import { optionSchemas } from "../compare/options.js";
import { Result, showGrid } from "../result/result.js";
import { EVERY_ROW } from "../result/rows.js";
import { subjectOf, verdictTitle } from "../result/verdict.js";
import { SaveButtons } from "../saved/save-run.js";
import { useAction } from "../ui/action.js";
import { Time, count, duration, modeName, sentence } from "../ui/format.js";
import { Loaded, REFRESH_MS, useLoad } from "../ui/loading.js";
import { Badge } from "../ui/states.js";
import { html, useLayoutEffect, useState } from "../ui/view.js";
import { Button, Problem, SqlPanel } from "../ui/widgets.js";
import { hinted, runAgain } from "./again.js";
import { SignOff, isBound } from "./sign-off.js";

const FIRST_POLL_MS = 100;
const SLOWEST_POLL_MS = 1000;
/** The most differences that the page holds, of a run that kept more than it lists by default. */
const MAX_LISTED = 200_000;

/** @param {PageProps} props */
export function RunPage({ path, caller }) {
  const id = encodeURIComponent(path[1] ?? "0");
  const route = `/reconciliation/runs/${id}`;
  const [{ source_table: source, target_table: target }] = useQuery({ source_table: "", target_table: "" });
  const read = async (/** @type {AbortSignal} */ signal) => {
    const tables = { source_table: source, target_table: target };
    /** @type {Run} */
    const run = await get(route, tables, signal);
    const hasMore = run.truncated && Number(run.request?.max_diffs) > run.diffs.length;
    return hasMore ? /** @type {Run} */ (await get(route, { ...tables, max_diffs: MAX_LISTED }, signal)) : run;
  };
  const [openedAt] = useState(Date.now);
  const nextPoll = () => Math.min(SLOWEST_POLL_MS, FIRST_POLL_MS + (Date.now() - openedAt) / 2);
  const load = useLoad(read, [], { every: (run) => (run && isUnderWay(run) ? nextPoll() : null) });
  const page = (/** @type {Run} */ run) =>
    isUnderWay(run)
      ? html`<${Progress} run=${run} route=${route} caller=${caller} />`
      : html`<${Ended} run=${run} route=${route} caller=${caller} isOneTable=${Boolean(source)} />`;
  return html`
    ${source && html`<p><a href="${HOME}/runs/${id}">← All tables of run ${path[1]}</a></p>`}
    <${Loaded} load=${load}>${page}<//>
  `;
}

/** @param {RunSummary} run */
function isUnderWay({ status }) {
  return status === "running" || status === "queued";
}

/** @param {{run: Run, route: string, caller: Caller, isOneTable: boolean}} props */
function Ended({ run, route, caller, isOneTable }) {
  const [filter, onFilter] = useQuery(EVERY_ROW);
  const [signing, setSigning] = useState(/** @type {Difference[] | null} */ (null));
  const work = useAction((/** @type {() => Promise<unknown>} */ task) => task());
  useLayoutEffect(() => {
    document.title = `${verdictTitle(run)}, run ${run.run_id} · Concord`;
    if (Object.values(filter).some(Boolean)) showGrid();
  }, []);

  const address = `${HOME}/runs/${run.run_id}`;
  const applyHint = (/** @type {Finding} */ { hint_options: hint = {}, source_table: table }) =>
    work.run(async () => {
      const schemas = await optionSchemas();
      await runAgain(run, table, (inForce) => hinted(hint, inForce, schemas));
    });
  /** @type {ResultControls["tableAddress"]} */
  const tableAddress = (source, target, rows) =>
    address + queryString({ source_table: source, target_table: target, ...rows });
  const file = (/** @type {string} */ what, /** @type {string} */ end) =>
    html`<a class="button" href="${route}/${end}" download>Download ${what}${isOneTable && " of all tables"}</a>`;
  const actions = html`
    <${Actions} run=${run} caller=${caller} start=${work.run} />
    ${run.results.some((row) => row.status !== "error") && file("report", "report")}
  `;
  const canSignOff = run.mode !== "keys" && run.diffs.every(isBound);
  return html`
    ${run.monitor !== null && html`<${LaterRun} run=${run} />`}
    <div class="failure"><${Problem} error=${work.error} /></div>
    <${Result} run=${run} filter=${filter} onFilter=${onFilter} actions=${actions} download=${file("CSV", "diff?bom=true")}
      tableAddress=${tableAddress} applyHint=${applyHint} signOff=${canSignOff ? setSigning : undefined} />
    ${signing && html`<${SignOff} run=${run} differences=${signing} caller=${caller} onClose=${() => setSigning(null)} />`}
  `;
}

/** @param {{run: Run, caller: Caller, start: (task: () => Promise<unknown>) => void}} props */
function Actions({ run, caller, start }) {
  const { request, monitor } = run;
  const isAdmin = caller.role === "admin";
  const again = (/** @type {string} */ route, /** @type {Options | undefined} */ body = undefined) =>
    html`<${Button} onClick=${() => start(() => startRun(route, body))}>Run again<//>`;
  if (monitor !== null) {
    return html`
      ${isAdmin && again(`monitors/${encodeURIComponent(monitor)}/runs`)}
      <a class="button" href="${HOME}/history${queryString({ monitor })}">Drift over time</a>
    `;
  }
  if (request === null) return null;
  return html`
    <a class="button" href="${formAddress(run.mode)}?run=${run.run_id}">Edit</a>
    ${again(routeFor(run.mode), request)}
    ${isAdmin && run.status !== "error" && run.mode !== "cutover" && html`<${SaveButtons} run=${run} />`}
  `;
}

/**
 * Says so if a monitor has run since, so that an old verdict is not taken for the present one.
 * @param {{run: Run}} props
 */
function LaterRun({ run }) {
  const query = `
    SELECT run_id, status, started_at FROM concord.runs
    WHERE monitor = ${literal(run.monitor ?? "")} AND run_id > ${run.run_id} AND status NOT IN ('queued', 'running')
    ORDER BY run_id DESC LIMIT 1`;
  const { value: [later] = [] } = useLoad((signal) => sql(query, signal), [], { every: REFRESH_MS });
  if (!later) return null;
  return html`<p class="card later" role="status">
    <span>This monitor has run since. The latest is <a href="${HOME}/runs/${later.run_id}">run ${later.run_id}</a>, of <${Time} at=${later.started_at} />:</span>
    <${Badge} state=${later.status} />
  </p>`;
}

/** @param {{run: Run, route: string, caller: Caller}} props */
function Progress({ run, route, caller }) {
  const cancel = useAction(() => call("POST", `${route}/cancel`));
  const { stage, steps_done: done = 0, steps_total: total = 0, bytes_received: bytes = 0 } = run.progress ?? {};
  const figures = [
    total > 0 && `${count(done)} of ${count(total)}`,
    bytes > 0 && `${count(Math.ceil(bytes / 1024))} KiB received`,
    duration(Math.max(0, Date.now() - Date.parse(run.started_at))),
  ];
  const mayCancel = caller.role === "admin" || caller.user === run.user;
  return html`<section class="card stack running">
    <header>
      <h1>${run.monitor === null ? modeName(run.mode) : `Monitor ${run.monitor}`} <span class="name">${subjectOf(run)}</span></h1>
      ${mayCancel && html`<${Button} onClick=${cancel.run}>Cancel<//>`}
    </header>
    <p class="spread">
      <strong role="status">${run.status === "queued" ? "Waiting for an earlier run" : sentence(stage || "working")}</strong>
      <span class="muted">${figures.filter(Boolean).join(" · ")}</span>
    </p>
    ${
      total > 0
        ? html`<progress key="known" aria-label="Progress" value=${Math.min(1, done / total)} />`
        : html`<progress key="unknown" aria-label="Progress" />`
    }
    <${Problem} error=${cancel.error} />
    <p class="muted">The run goes on if you leave this page. Its result will be in the history.</p>
    <${SqlPanel} statements=${run.sql} />
  </section>`;
}
