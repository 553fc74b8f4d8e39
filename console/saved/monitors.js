// The page of monitors and their alerts.
//
// Invariant: a pass is shown as one only while its monitor is on schedule and checks something.

import { HOME, go, queryString } from "../client/address.js";
import { startRun } from "../client/api.js";
import { identifier } from "../client/sql.js";
import { readScopes } from "../history/scopes.js";
import { Scope } from "../result/scope.js";
import { FormDialog } from "../ui/dialog.js";
import { Time, counted } from "../ui/format.js";
import { useLoad } from "../ui/loading.js";
import { Badge, OVERVIEW_STATES, OverviewTiles, Tally } from "../ui/states.js";
import { html } from "../ui/view.js";
import { Button, Card, Code, Empty, Problem, Properties } from "../ui/widgets.js";
import { AlertDialog, CONDITIONS } from "./alert-form.js";
import { Actions, Entry, ObjectsPage } from "./desk.js";
import { DropDialog } from "./dialogs.js";
import { MonitorDialog } from "./monitor-form.js";
import { describeSchedule } from "./schedule.js";
import { perform, saveAll } from "./statements.js";

/** @param {PageProps} props */
export function MonitorsPage({ caller }) {
  const about = "Checks that run on a schedule, and their alerts.";
  const page = (/** @type {Desk} */ desk) => {
    const { monitors } = desk.objects;
    if (monitors.length === 0) {
      const advice = html`<a href="${HOME}/row-level">Run a comparison</a>, then choose “Save as monitor” on its result.`;
      return html`<section class="card"><${Empty} title="There is no monitor yet">${desk.isAdmin ? advice : "An admin can add one."}<//></section>`;
    }
    const hint =
      "The tables of each monitor's last run. A pass counts as skipped while its monitor is stopped, overdue or checks nothing.";
    return html`
      <${Card} title="Overview" hint=${hint}><${OverviewTiles} overview=${overviewOf(monitors)} /><//>
      ${monitors.map((monitor) => html`<${Monitor} key=${monitor.name} monitor=${monitor} desk=${desk} />`)}
    `;
  };
  return html`<${ObjectsPage} title="Monitors" about=${about} caller=${caller} adding=${["Add a monitor", MonitorDialog]}>${page}<//>`;
}

/**
 * Why a monitor's last pass says nothing of the present, as a state and its label.
 * @param {SavedMonitor} monitor
 * @returns {[string, string] | null}
 */
function lapseOf({ overdue, checks_nothing: checksNothing, state }) {
  if (overdue) return ["error", "Overdue"];
  if (checksNothing) return ["error", "Checks nothing"];
  return state === "stopped" ? ["skipped", "Stopped"] : null;
}

/** @param {SavedMonitor[]} monitors */
function overviewOf(monitors) {
  const overview = { total: 0, consistent: 0, inconsistent: 0, errors: 0, unreconciled: 0 };
  for (const monitor of monitors) {
    for (const [status, column] of OVERVIEW_STATES) {
      const tables = monitor.tables[status] ?? 0;
      overview[status === "pass" && lapseOf(monitor) ? "unreconciled" : column] += tables;
      overview.total += tables;
    }
  }
  return overview;
}

/** @param {{monitor: SavedMonitor}} props */
function Standing({ monitor }) {
  const { last_run: run, problems } = monitor;
  const lapse = lapseOf(monitor);
  if (lapse) return html`<${Badge} state=${lapse[0]} label=${lapse[1]} />`;
  return html`
    ${run ? html`<${Badge} state=${run.status} />` : html`<${Badge} state="queued" label="Not run yet" />`}
    ${problems.length > 0 && html`<${Badge} state="error" label=${counted(problems.length, "problem")} />`}
  `;
}

/** @param {{monitor: SavedMonitor, desk: Desk}} props */
function Monitor({ monitor, desk }) {
  const { objects, isAdmin, open, act } = desk;
  const { name, options, last_run: run, active_run_id: activeRunId } = monitor;
  const verb = monitor.state === "stopped" ? "Start" : "Stop";
  const actions = [
    isAdmin && ["Run now", () => act(() => startRun(`monitors/${encodeURIComponent(name)}/runs`))],
    ["History", () => go(`${HOME}/history${queryString({ monitor: name })}`)],
    isAdmin && ["Edit", () => open(MonitorDialog, { monitor })],
    isAdmin && [verb, () => act(() => saveAll([`ALTER MONITOR ${identifier(name)} ${verb.toUpperCase()}`]))],
    isAdmin && [
      "Drop",
      () => open(DropDialog, { kind: "monitor", name, warning: "Its history stays, and so do its channels." }),
    ],
  ];
  const facts = [
    ["State", html`<${Standing} monitor=${monitor} />`],
    ["Schedule", html`${describeSchedule(monitor.schedule)}<span class="muted">${options.time_zone ?? "UTC"}</span>`],
    ["Last run", run ? html`<a href="${HOME}/runs/${run.run_id}"><${Time} at=${run.started_at} /></a>` : "None yet"],
    activeRunId === null
      ? ["Next run", html`<${Time} at=${monitor.next_run_at} />`]
      : ["Under way", html`<a href="${HOME}/runs/${activeRunId}">Run ${activeRunId}</a>`],
    run !== null && ["Tables", html`<${Tally} overview=${overviewOf([monitor])} />`],
  ];
  const alerts = objects.alerts.filter((alert) => alert.monitor === name);
  const hasWindow = monitor.checks.some(({ query }) => /window_column|pair/i.test(query));
  return html`<${Card} class="monitor stack" title=${name} hint=${options.description} actions=${html`<${Actions} name=${name} actions=${actions} />`}>
    <${Properties} facts=${facts} />
    ${run && html`<${ScopeOfRun} runId=${run.run_id} />`}
    ${run?.status === "error" && html`<p class="notice">${run.summary}</p>`}
    ${monitor.problems.map((problem) => html`<p class="notice">${problem}</p>`)}
    <ul class="entries" aria-label="Alerts of ${name}">
      ${alerts.map((alert) => html`<${Alert} key=${alert.name} alert=${alert} desk=${desk} />`)}
    </ul>
    <div class="actions">
      ${isAdmin && html`<${Actions} name=${name} actions=${[["Add an alert", () => open(AlertDialog, { monitor: name })]]} />`}
      ${!alerts.some((alert) => alert.enabled) && html`<span class="muted">Nobody is told when it fails.</span>`}
    </div>
    <details>
      <summary>${counted(monitor.checks.length, "check")}<span class="name muted">${monitor.checks.map((check) => check.name).join(", ")}</span></summary>
      <div class="stack checks">
        ${monitor.checks.map((check) => html`<${Code} label=${check.name} code=${check.query} />`)}
        ${isAdmin && hasWindow && html`<div><${Button} class="small" onClick=${() => open(ResetDialog, { name })}>Reset its windows<//></div>`}
      </div>
    </details>
  <//>`;
}

/** @param {{runId: number}} props */
function ScopeOfRun({ runId }) {
  const { value, error } = useLoad((signal) => readScopes([runId], signal), [runId]);
  return html`<${Scope} lines=${value?.get(runId) ?? []} /><${Problem} error=${error} />`;
}

/** @param {{alert: SavedAlert, desk: Desk}} props */
function Alert({ alert, desk: { isAdmin, open, act } }) {
  const { name, monitor, enabled, condition, channels, options } = alert;
  const verb = enabled ? "Disable" : "Enable";
  const test = async () => {
    for (const channel of channels) await perform(`TEST CHANNEL ${identifier(channel)}`);
    return [`a test message was delivered by ${channels.join(", ")}`];
  };
  const actions = [
    ["Send a test", () => act(test)],
    ["Edit", () => open(AlertDialog, { monitor, alert })],
    [verb, () => act(() => saveAll([`ALTER ALERT ${identifier(name)} ${verb.toUpperCase()}`]))],
    ["Drop", () => open(DropDialog, { kind: "alert", name })],
  ];
  const state = enabled
    ? html`
        ${alert.delivery_error && html`<${Badge} state="error" label="Not delivered" />`}
        ${alert.firing ? html`<${Badge} state="fail" label="Firing" />` : !alert.delivery_error && html`<${Badge} state="queued" label="Quiet" />`}
        ${alert.held_back > 0 && html`<p class="note">${counted(alert.held_back, "alert")} held back</p>`}
      `
    : html`<${Badge} state="skipped" label="Disabled" />`;
  const when = Object.hasOwn(CONDITIONS, condition) ? CONDITIONS[condition] : html`<code>${condition}</code>`;
  const limit = options.max_alerts && `, at most ${counted(Number(options.max_alerts), "time")} in ${options.per}`;
  return html`<${Entry} name=${name} beside=${html`<span class="muted">Alert</span>`} state=${state} actions=${isAdmin ? actions : []}>
    <p class="note">Tells <a href="${HOME}/channels">${channels.join(", ")}</a> when ${when}${limit}.</p>
  <//>`;
}

/** @param {FormProps & {name: string}} props */
function ResetDialog({ name, onClose, onSaved }) {
  const statement = `ALTER MONITOR ${identifier(name)} RESET WINDOW`;
  const reset = async () => onSaved([`the windows of monitor "${name}" are reset`, ...(await perform(statement))]);
  return html`<${FormDialog} title="Reset the windows of ${name}?" action="Reset" statements=${[statement]} onSubmit=${reset} onClose=${onClose}>
    <p>Its next run checks all rows from the beginning, and not just those after its watermarks.</p>
  <//>`;
}
