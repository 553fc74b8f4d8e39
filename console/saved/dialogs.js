// What the dialogs on saved objects share. Each shows its SQL, and saves all of it or nothing.

import { ApiError } from "../client/api.js";
import { recall, remember } from "../client/memory.js";
import { identifier } from "../client/sql.js";
import { useAction } from "../ui/action.js";
import { FormDialog } from "../ui/dialog.js";
import { TextField } from "../ui/fields.js";
import { useLeaveWarning } from "../ui/leaving.js";
import { useLoad } from "../ui/loading.js";
import { html, useRef, useState } from "../ui/view.js";
import { Button, Problem } from "../ui/widgets.js";
import { News } from "./desk.js";
import { KEPT, asDots, asTyped, saveAll } from "./statements.js";

const DUPLICATE_OBJECT = "42710";

/** @type {Map<string, any>} What was typed in dialogs that were not closed, such as by the Back button. */
const abandoned = new Map();

/**
 * What a dialog holds. If its page is left, it is there again when the same dialog is next opened.
 * @template {object} Values
 * @param {Values} first
 * @returns {{values: Values, change: (changes: Partial<Values>) => void, discard: () => void}}
 */
export function useForm(first) {
  const [key] = useState(() => {
    // Logging out forgets this mark, and with it all that was typed.
    if (recall("forms") === null) {
      abandoned.clear();
      remember("forms", true);
    }
    return JSON.stringify(first);
  });
  const [values, setValues] = useState(/** @type {Values} */ (abandoned.get(key) ?? first));
  useLeaveWarning(JSON.stringify(values) !== key);
  const change = (/** @type {Partial<Values>} */ changes) => {
    abandoned.set(key, { ...(abandoned.get(key) ?? first), ...changes });
    setValues(abandoned.get(key));
  };
  return { values, change, discard: () => void abandoned.delete(key) };
}

/**
 * The props that tie a field to one member of a record.
 * @template {string} Name
 * @param {Partial<Record<Name, unknown>>} record
 * @param {(changes: any) => void} change
 * @param {Name} name
 */
export function bound(record, change, name) {
  return { value: record[name] ?? "", onValue: (/** @type {unknown} */ value) => change({ [name]: value }) };
}

/**
 * @typedef {object} Trial A button that runs the statements, and one more, without saving anything.
 * @property {string} label
 * @property {string} statement
 * @property {string} [news] What to say if it succeeds, where the server says nothing.
 */

/**
 * @param {object} props
 * @param {string} props.kind Such as `source`.
 * @param {string} props.name
 * @param {boolean} props.isNew
 * @param {{discard: () => void}} props.form
 * @param {(reveal: Reveal) => string[]} props.statements
 * @param {Trial} [props.trial]
 * @param {FormProps["onClose"]} props.onClose
 * @param {(news: string[]) => unknown} props.onSaved
 * @param {View} props.children
 */
export function SaveDialog({ kind, name, isNew, form, statements, trial, onClose, onSaved, children }) {
  const script = statements(asTyped);
  const unanswered = useRef("");
  const [tried, setTried] = useState({ script: "", news: /** @type {string[]} */ ([]) });
  const save = async () => {
    setTried({ script: "", news: [] });
    const notices = await saveAll(script).catch((error) => {
      // The request before was saved after all, and only its reply was lost.
      if (error.code === DUPLICATE_OBJECT && unanswered.current === script.join()) return [];
      if (error.code) throw error;
      unanswered.current = script.join();
      throw new ApiError({
        message: error.message,
        hint: "All of this was saved or none of it. Save it again to be sure.",
      });
    });
    form.discard();
    await onSaved([`${kind} "${name}" is saved`, ...notices]);
  };
  const test = useAction(async (/** @type {Event & {target: HTMLButtonElement}} */ { target }) => {
    if (!trial || !target.form?.reportValidity()) return;
    setTried({ script: script.join(), news: [] });
    const notices = await saveAll([...script, trial.statement], { isDryRun: true });
    setTried({ script: script.join(), news: trial.news ? [trial.news] : notices });
  });
  const close = () => {
    form.discard();
    onClose();
  };
  const button = trial && html`<${Button} aria-busy=${test.isBusy || undefined} onClick=${test.run}>${trial.label}<//>`;
  const outcome =
    tried.script === script.join() && html`<${News} lines=${tried.news} /><${Problem} error=${test.error} />`;
  return html`<${FormDialog}
    class="saving"
    title=${isNew ? `New ${kind}` : `Edit the ${kind} ${name}`}
    action="Save the ${kind}"
    statements=${statements(asDots)}
    buttons=${button}
    outcome=${outcome}
    onSubmit=${save}
    onClose=${close}
  >
    ${children}
  <//>`;
}

/**
 * Asks before an object is dropped, and tells what else that would change.
 * @param {FormProps & {kind: string, name: string, warning?: string}} props
 */
export function DropDialog({ kind, name, warning, onClose, onSaved }) {
  const statements = [`DROP ${kind.toUpperCase()} ${identifier(name)}`];
  const effects = useLoad((signal) => saveAll(statements, { isDryRun: true, signal }), []);
  const drop = async () => onSaved([`${kind} "${name}" is dropped`, ...(await saveAll(statements))]);
  return html`<${FormDialog}
    isDangerous
    title="Drop the ${kind} ${name}?"
    action="Drop the ${kind}"
    statements=${statements}
    onSubmit=${drop}
    onClose=${onClose}
  >
    ${warning && html`<p>${warning}</p>`}
    <div aria-busy=${effects.isLoading || undefined}><${News} lines=${effects.value ?? []} /><${Problem} error=${effects.error} /></div>
  <//>`;
}

/**
 * The name of a new object. The form cannot be sent with one that is taken.
 * @param {{value: string, onValue: (name: string) => void, taken: {name: string}[], label?: string, help?: View}} props
 */
export function NameField({ taken, help, label = "Name", ...props }) {
  const fault = taken.some(({ name }) => name === props.value) ? "This name is taken." : "";
  const check = (/** @type {HTMLInputElement | null} */ input) => void input?.setCustomValidity(fault);
  return html`<div ref=${(/** @type {Element | null} */ box) => check(box?.querySelector("input") ?? null)}>
    <${TextField} required label=${label} help=${fault || help} aria-invalid=${Boolean(fault)} ...${props} />
  </div>`;
}

/**
 * A password or the like. It holds `***` while the saved one stays, and typing replaces that.
 * @param {{label: string, help?: View, value: string, onValue: (secret: string) => void}} props
 */
export function SecretField({ help, value, onValue, ...props }) {
  // A new secret may start with the same characters.
  const hasBeenReplaced = useRef(false);
  hasBeenReplaced.current ||= value !== KEPT;
  const isKept = !hasBeenReplaced.current;
  // Whatever is typed into the mark, or deleted from it, replaces the whole of it.
  const type = (/** @type {{target: HTMLInputElement, data: string | null}} */ { target, data }) =>
    onValue(isKept ? (data ?? target.value.replaceAll("*", "")) : target.value);
  return html`<${TextField}
    type=${/^\$\{(env|file):/.test(value) ? "text" : "password"}
    autocomplete="new-password"
    help=${isKept ? "The saved one stays, unless you replace it." : help}
    value=${value}
    onInput=${type}
    onFocus=${(/** @type {{target: HTMLInputElement}} */ { target }) => isKept && target.select()}
    ...${props}
  />`;
}
