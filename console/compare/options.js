// The fields of a run's options. What they are, and which runs take them, is read from /openapi.json.

import { get } from "../client/api.js";
import { itemsOf, namesOf } from "../client/sql.js";
import { SelectField, TextField } from "../ui/fields.js";
import { sentence } from "../ui/format.js";
import { html, useState } from "../ui/view.js";

/**
 * @typedef {object} OptionProps
 * @property {OptionSchemas} schemas
 * @property {Options} options
 * @property {(options: Options) => void} onChange Is given all the options, with the change made.
 */

/** @type {[string, RegExp][]} */
const GROUPS = [
  ["Masks and columns", /^(mask_columns|columns|ignore_columns|mapping|key|key_index|infer_key)$/],
  [
    "When values are equal",
    /^(normalize|ignore_case|trim|empty_is_null|allow_rounding|decimals|time_precision|tolerance|compare_as|(source|target)_time_zone)$/,
  ],
  ["Threshold and accept list", /^(operator|threshold|difference_type|min_rows|group_by|accept)$/],
  ["Window", /^(window_|recheck$)/],
  [
    "Files",
    /^(separator|encoding|header_row|sheet|date_format|decimal_mark|null_text|quoting|footer_rows|binary_format)$/,
  ],
  ["Other", /./],
];

/** @type {Record<string, string>} */
const LABELS = {
  max_diffs: "Differences to keep",
  column_name: "Column",
  source_sql: "Source SQL",
  target_sql: "Target SQL",
};

/** @type {OptionSchemas | undefined} */
let loaded;

/**
 * @param {AbortSignal} [signal]
 * @returns {Promise<OptionSchemas>}
 */
export async function optionSchemas(signal) {
  return (loaded ??= (await get("/openapi.json", {}, signal)).components.schemas.RunRequest.properties);
}

/**
 * Whether a kind of run takes an option.
 * @param {OptionSchemas} schemas
 * @param {string} mode
 * @param {string} name
 */
export function takes(schemas, mode, name) {
  return name === "max_diffs" || (name !== "pair" && Boolean(schemas[name]?.["x-modes"]?.includes(mode)));
}

/**
 * @param {Options} options
 * @param {(name: string) => boolean} keeps
 * @returns {Options}
 */
export function only(options, keeps) {
  return Object.fromEntries(Object.entries(options).filter(([name]) => keeps(name)));
}

/**
 * The options with some set anew. An empty value takes its option out.
 * @param {Options} options
 * @param {Options} changes
 */
export function withOptions(options, changes) {
  const all = { ...options, ...changes };
  return only(all, (name) => itemsOf(all[name]).some((item) => item !== "") || isListOfEmptyText(all[name]));
}

/**
 * Such as `null_text => ['']`, which does say something.
 * @param {OptionValue | undefined} value
 */
function isListOfEmptyText(value) {
  return Array.isArray(value) && value.length > 0;
}

/** @param {OptionProps & {name: string}} props The others go to the control. */
export function OptionField({ schemas, options, onChange, name, ...attributes }) {
  const [schema, value] = [schemas[name], options[name]];
  const set = (/** @type {OptionValue} */ chosen) => onChange(withOptions(options, { [name]: chosen }));
  const labelled = { label: LABELS[name] ?? sentence(name), help: schema.description, name, ...attributes };
  const isFlag = schema.type.every((type) => type === "boolean" || type === "null");
  if (schema.enum || isFlag) {
    const words = schema.enum?.filter((word) => word !== null) ?? ["true", "false"];
    const choices = [["", "Default"], ...words.map((word) => [word, word.replaceAll("_", " ")])];
    const choose = (/** @type {string} */ word) => set(isFlag && word ? word === "true" : word);
    return html`<${SelectField} ...${labelled} choices=${choices} value=${String(value ?? "")} onValue=${choose} />`;
  }
  return html`<${TypedOption} ...${typingOf(name, schema, value)} ...${labelled} value=${value} onValue=${set} />`;
}

/**
 * How an option is typed: its value as text, how text is read back, and the attributes of the control.
 * @param {string} name
 * @param {OptionSchema} schema
 * @param {OptionValue | undefined} value
 */
function typingOf(name, { type, minimum, maximum }, value) {
  const items = itemsOf(value);
  if (type.includes("integer")) return { text: items.join(), read: Number, type: "number", min: minimum, max: maximum };
  if (type.includes("object")) {
    const read = (/** @type {string} */ text) => text.split("\n").flatMap((line) => line.trim() || []);
    return { text: items.join("\n"), read, rows: 2, placeholder: "One on each line" };
  }
  if (type.includes("boolean"))
    return { text: namesOf(value).join(", "), read: String, placeholder: "true, or columns" };
  const areConditions = name.endsWith("filter") && items.length > 1;
  return { text: areConditions ? items.map((item) => `(${item})`).join(" AND ") : items.join(", "), read: String };
}

/**
 * Shows the text as it was typed for as long as that stands for the value, so that a line can be left half written.
 * @param {object} props
 * @param {OptionValue | undefined} props.value
 * @param {string} props.text
 * @param {(text: string) => OptionValue} props.read
 * @param {(value: OptionValue) => void} props.onValue
 */
function TypedOption({ value, text, read, onValue, ...attributes }) {
  const [typed, setTyped] = useState(text);
  const valueOf = (/** @type {string} */ written) => (written.trim() ? read(written) : "");
  const type = (/** @type {string} */ written) => {
    setTyped(written);
    onValue(valueOf(written));
  };
  const isCurrent = JSON.stringify(valueOf(typed)) === JSON.stringify(value ?? "");
  return html`<${TextField} ...${attributes} value=${isCurrent ? typed : text} onValue=${type} />`;
}

/**
 * The options of a mode, but for those that are `placed` elsewhere, in groups that open.
 * @param {OptionProps & {mode: string, placed?: string[]}} props
 */
export function OptionGroups({ mode, placed = [], ...props }) {
  const { schemas, options } = props;
  const offered = Object.keys(schemas).filter((name) => takes(schemas, mode, name) && !placed.includes(name));
  const groupOf = (/** @type {string} */ name) => GROUPS.find(([, pattern]) => pattern.test(name))?.[0];
  return GROUPS.map(([title]) => {
    const names = offered.filter((name) => groupOf(name) === title);
    const given = names.filter((name) => name in options);
    const group = html`<details key=${title}>
      <summary>${title}<span class="name muted">${given.join(", ")}</span></summary>
      <div class="fields">${names.map((name) => html`<${OptionField} key=${name} name=${name} ...${props} />`)}</div>
    </details>`;
    return names.length > 0 && group;
  });
}
