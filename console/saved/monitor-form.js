// The dialog that makes and edits a monitor. A new one gets its alert, and that its channel, in the same step.

import { identifier, literal, selectFrom } from "../client/sql.js";
import { SelectField, TextField } from "../ui/fields.js";
import { html, useId } from "../ui/view.js";
import { Button } from "../ui/widgets.js";
import { AlertFields, alertStatements, alertValues, notifiesAnyone } from "./alert-form.js";
import { NameField, SaveDialog, bound, useForm } from "./dialogs.js";
import { ScheduleFields } from "./schedule.js";
import { changedOptions, embedded, filledIn, freeName, optionClause } from "./statements.js";

/** @type {Record<string, [label: string, placeholder: string, help: string]>} */
const LIMITS = {
  keep_differences: ["Differences to keep", "10000", "For each table of a run, with their values. 0 keeps none."],
  retention: ["Keep runs for", "90 days", "Older runs are deleted, with all that they kept."],
  timeout: ["Timeout", "60 minutes", "For a whole run"],
  starts_at: ["Starts at", "2030-01-31 02:00", "No run is due before this."],
};

/** @typedef {{name: string, schedule: string, options: Settings, checks: MonitorCheck[]}} MonitorValues */

/**
 * @param {FormProps & {monitor?: SavedMonitor, first?: Partial<MonitorValues>, warning?: string}} props `first`
 *   fills in a new one.
 */
export function MonitorDialog({ objects, monitor, first, warning, ...dialog }) {
  /** @type {Settings} */
  const firstOptions = { time_zone: Intl.DateTimeFormat().resolvedOptions().timeZone, ...first?.options };
  const form = useForm({
    name: monitor?.name ?? first?.name ?? "",
    schedule: monitor?.schedule ?? "1 hour",
    options: monitor?.options ?? firstOptions,
    checks: monitor?.checks ?? first?.checks ?? [],
    alert: alertValues(),
  });
  const { values, change } = form;
  const { name, options, alert } = values;
  const zones = useId();
  const statements = (/** @type {Reveal} */ reveal) => {
    const ofAlert = { name: freeName(`${name}_alert`, objects.alerts), monitor: name, objects };
    return [
      ...monitorStatements(values, monitor),
      ...(notifiesAnyone(alert) ? alertStatements(ofAlert, alert, reveal) : []),
    ];
  };
  const changeOptions = (/** @type {Settings} */ changes) => change({ options: { ...options, ...changes } });
  const changeAlert = (/** @type {object} */ changes) => change({ alert: { ...alert, ...changes } });
  const option = (/** @type {string} */ key) => bound(options, changeOptions, key);
  const limit = (/** @type {[string, string[]]} */ [key, [label, placeholder, help]]) =>
    html`<${TextField} label=${label} placeholder=${placeholder} help=${help} ...${option(key)} />`;
  return html`<${SaveDialog} kind="monitor" name=${name} isNew=${!monitor} form=${form} statements=${statements} ...${dialog}>
    ${warning && html`<p class="notice">${warning}</p>`}
    <div class="fields">
      ${!monitor && html`<${NameField} taken=${objects.monitors} ...${bound(values, change, "name")} />`}
      <${TextField} label="Description" ...${option("description")} />
    </div>
    <div class="fields">
      <${ScheduleFields} ...${bound(values, change, "schedule")} />
      <${TextField} label="Time zone" placeholder="UTC" list=${zones} ...${option("time_zone")} />
      <datalist id=${zones}>${Intl.supportedValuesOf("timeZone").map((zone) => html`<option value=${zone} />`)}</datalist>
    </div>
    <${Checks} objects=${objects} ...${bound(values, change, "checks")} />
    ${!monitor && html`<${AlertFields} values=${alert} change=${changeAlert} channels=${objects.channels} />`}
    <details>
      <summary>Limits and history<span class="name muted">${Object.keys(LIMITS)
        .filter((key) => options[key])
        .join(", ")}</span></summary>
      <div class="fields">${Object.entries(LIMITS).map(limit)}</div>
    </details>
  <//>`;
}

/**
 * @param {MonitorValues} values
 * @param {SavedMonitor} [saved]
 */
function monitorStatements({ name, schedule, options: typed, checks }, saved) {
  const options = filledIn(typed);
  const monitor = `MONITOR ${identifier(name)}`;
  const hasSameChecks = JSON.stringify(saved?.checks) === JSON.stringify(checks);
  // `ALTER` does not look up the checks' tables, so it works while a source is down.
  if (saved && hasSameChecks && Object.keys(saved.options).every((option) => option in options)) {
    const set = optionClause("SET", changedOptions(saved.options, options));
    return [`ALTER ${monitor} SCHEDULE ${literal(schedule)}`, ...(set ? [`ALTER ${monitor}${set}`] : [])];
  }
  const head = `CREATE ${saved ? "OR REPLACE " : ""}${monitor} SCHEDULE ${literal(schedule)}${optionClause("WITH", options)}`;
  const body = checks.map((check) => `\n  CHECK ${identifier(check.name)} AS (${embedded(check.query)})`);
  return [head + body.join(","), ...(saved?.state === "stopped" ? [`ALTER ${monitor} STOP`] : [])];
}

/** @param {{objects: Objects, value: MonitorCheck[], onValue: (checks: MonitorCheck[]) => void}} props */
function Checks({ objects: { pairs, sources }, value: checks, onValue }) {
  const [source = "source", target = "target"] = sources.map(({ name }) => name);
  /** @type {[label: string, check: MonitorCheck][]} */
  const offers = [
    ...pairs.map(
      ({ name }) =>
        /** @type {[string, MonitorCheck]} */ ([
          `The pair ${name}`,
          { name, query: selectFrom("reconcile_content", [], { pair: name }) },
        ]),
    ),
    ["All tables of two sources", { name: "all_tables", query: selectFrom("reconcile_all", [source, target], {}) }],
    ["A query of your own", { name: "query", query: "" }],
  ];
  const add = (/** @type {string} */ place) => {
    const [, { name, query }] = offers[Number(place)];
    onValue([...checks, { name: freeName(name, checks), query }]);
  };
  const row = (/** @type {MonitorCheck} */ check, /** @type {number} */ at) => {
    const change = (/** @type {object} */ changes) => onValue(checks.with(at, { ...check, ...changes }));
    const rows = Math.min(10, check.query.split("\n").length + 1);
    return html`<div class="check">
      <div class="filter-row">
        <${TextField} label="Name of the check" required ...${bound(check, change, "name")} />
        <${Button} aria-label="Remove check ${check.name}" onClick=${() => onValue(checks.toSpliced(at, 1))}>Remove<//>
      </div>
      <${TextField} label="Query" class="name" rows=${rows} required placeholder="A query with a status column" ...${bound(check, change, "query")} />
    </div>`;
  };
  const choices = [["", "Choose…"], ...offers.map(([label], at) => [String(at), label])];
  return html`
    ${checks.map(row)}
    <div class="fields"><${SelectField} label="Add a check" required=${checks.length === 0} choices=${choices} value="" onValue=${add} /></div>
  `;
}
