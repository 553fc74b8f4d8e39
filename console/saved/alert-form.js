// The dialog that makes and edits an alert. A new monitor's dialog has the same fields.

import { identifier } from "../client/sql.js";
import { CheckField, SelectField, TextField } from "../ui/fields.js";
import { html, useState } from "../ui/view.js";
import { CHANNEL_KINDS, ChannelFields, channelStatement, channelValues } from "./channel-form.js";
import { NameField, SaveDialog, bound, useForm } from "./dialogs.js";
import { embedded, filledIn, freeName, optionClause } from "./statements.js";

/** @type {Record<string, string>} What the usual conditions mean. */
export const CONDITIONS = {
  "status IN ('fail', 'error')": "a check fails or ends in an error",
  "status = 'error'": "a check ends in an error",
  "status <> 'pass'": "a check does not pass, or is skipped",
  true: "a run ends",
};

/** @typedef {ReturnType<typeof alertValues>} AlertValues */

/** @param {SavedAlert} [alert] */
export function alertValues(alert) {
  return {
    condition: alert?.condition ?? Object.keys(CONDITIONS)[0],
    channels: alert?.channels ?? [],
    addsChannel: false,
    channel: channelValues(),
    options: alert?.options ?? {},
  };
}

/** @param {AlertValues} values */
export function notifiesAnyone({ channels, addsChannel }) {
  return addsChannel || channels.length > 0;
}

/**
 * The statements for an alert, and for its channel if that is new.
 * @param {{name: string, monitor: string, saved?: SavedAlert, objects: Objects}} alert
 * @param {AlertValues} values
 * @param {Reveal} reveal
 */
export function alertStatements({ name, monitor, saved, objects }, values, reveal) {
  const newChannel = freeName(`${monitor}_${values.channel.kind}`, objects.channels);
  const channels = values.addsChannel ? [...values.channels, newChannel] : values.channels;
  const lines = [
    `CREATE ${saved ? "OR REPLACE " : ""}ALERT ${identifier(name)} ON ${identifier(monitor)}`,
    `WHEN ${embedded(values.condition)}`,
    `NOTIFY ${channels.map(identifier).join(", ")}${optionClause("WITH", filledIn(values.options))}`,
  ];
  return [
    ...(values.addsChannel ? [channelStatement(newChannel, values.channel, undefined, reveal)] : []),
    lines.join("\n  "),
    ...(saved?.enabled === false ? [`ALTER ALERT ${identifier(name)} DISABLE`] : []),
  ];
}

/**
 * @param {object} props
 * @param {AlertValues} props.values
 * @param {(changes: Partial<AlertValues>) => void} props.change
 * @param {SavedChannel[]} props.channels
 * @param {boolean} [props.isRequired] At least one channel must be ticked.
 */
export function AlertFields({ values, change, channels, isRequired }) {
  const { condition, channel, options } = values;
  const [isTyped, setTyped] = useState(!Object.hasOwn(CONDITIONS, condition));
  const changeOptions = (/** @type {Settings} */ changes) => change({ options: { ...options, ...changes } });
  const changeChannel = (/** @type {object} */ changes) => change({ channel: { ...channel, ...changes } });
  const tick = (/** @type {SavedChannel} */ { name, options: { kind } }) => {
    const others = values.channels.filter((ticked) => ticked !== name);
    const set = (/** @type {boolean} */ isTicked) => change({ channels: isTicked ? [...others, name] : others });
    return html`<${CheckField} label="${name} (${CHANNEL_KINDS[kind]})" value=${values.channels.includes(name)} onValue=${set} />`;
  };
  const choose = (/** @type {string} */ choice) => {
    setTyped(choice === "typed");
    if (choice !== "typed") change({ condition: choice });
  };
  const choices = [...Object.entries(CONDITIONS), ["typed", "another condition holds…"]];
  const isLimited = Boolean(options.max_alerts || options.per);
  const setRecovery = (/** @type {boolean} */ isOn) => changeOptions({ recovery: isOn ? "" : "false" });
  const when = html`
    <div class="fields">
      <${SelectField} label="Alert when" choices=${choices} value=${isTyped ? "typed" : condition} onValue=${choose} />
      ${isTyped && html`<${TextField} label="Condition" class="name" rows=${2} required help="On a row of concord.results, such as differences > 100" ...${bound(values, change, "condition")} />`}
    </div>
    <div class="fields">
      <${TextField} label="Most alerts" type="number" min="1" required=${isLimited} help="Without a limit, a lasting fault alerts on every run." ...${bound(options, changeOptions, "max_alerts")} />
      <${TextField} label="In any period of" placeholder="1 hour" required=${isLimited} ...${bound(options, changeOptions, "per")} />
    </div>
    <div><${CheckField} label="Say so when it has recovered" value=${options.recovery?.trim() !== "false"} onValue=${setRecovery} /></div>
  `;
  return html`
    <fieldset>
      <legend>Send alerts to</legend>
      <div class="chips">
        ${channels.map(tick)}
        <${CheckField} label="A new channel" required=${isRequired && !notifiesAnyone(values)} value=${values.addsChannel} onValue=${(/** @type {boolean} */ addsChannel) => change({ addsChannel })} />
      </div>
    </fieldset>
    ${values.addsChannel && html`<div class="fields"><${ChannelFields} values=${channel} change=${changeChannel} /></div>`}
    ${(isRequired || notifiesAnyone(values)) && when}
  `;
}

/** @param {FormProps & {monitor: string, alert?: SavedAlert}} props */
export function AlertDialog({ objects, monitor, alert, ...dialog }) {
  const form = useForm({ name: alert?.name ?? freeName(`${monitor}_alert`, objects.alerts), ...alertValues(alert) });
  const { values, change } = form;
  const { name, options } = values;
  const statements = (/** @type {Reveal} */ reveal) =>
    alertStatements({ name, monitor, saved: alert, objects }, values, reveal);
  const describe = (/** @type {string} */ description) => change({ options: { ...options, description } });
  return html`<${SaveDialog} kind="alert" name=${name} isNew=${!alert} form=${form} statements=${statements} ...${dialog}>
    <div class="fields">
      ${!alert && html`<${NameField} taken=${objects.alerts} ...${bound(values, change, "name")} />`}
      <${TextField} label="Description" help="It is in each message, so a link to a runbook fits here." value=${options.description ?? ""} onValue=${describe} />
    </div>
    <${AlertFields} isRequired values=${values} change=${change} channels=${objects.channels} />
  <//>`;
}
