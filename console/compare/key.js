// The key: what pairs a source row with its copy.

import { CheckField, Select } from "../ui/fields.js";
import { html, useId, useState } from "../ui/view.js";
import { Button, Card } from "../ui/widgets.js";
import { withOptions } from "./options.js";
import { itemNaming, suggestedIndex, toggled } from "./shape.js";

/** @param {import("./options.js").OptionProps & {shape: import("./shape.js").Shape}} props */
export function KeyCard({ schemas, options, onChange, shape }) {
  const group = useId();
  const [isChoosingColumns, setChoosingColumns] = useState(false);
  const way = options.key_index ? "index" : options.key || isChoosingColumns ? "columns" : "suggested";
  const unique = [
    ...new Map(shape.indexes.filter((each) => !each.is_primary).map((each) => [each.name, each])).values(),
  ];

  /** Sets the key. Its columns are compared, also if they were left out before. */
  const setKey = (/** @type {Options} */ key, /** @type {string[]} */ columns = []) => {
    const ignored = columns.reduce((rest, column) => toggled(rest, column, false), options.ignore_columns);
    onChange(withOptions(options, { key: "", key_index: "", ...key, ignore_columns: ignored }));
  };
  const setIndex = (/** @type {string} */ name) =>
    setKey({ key_index: name }, unique.find((index) => index.name === name)?.columns);
  /** @type {(name: string, label: View, choose: () => void) => View} */
  const choice = (name, label, choose) => {
    const onChoose = () => {
      setChoosingColumns(name === "columns");
      choose();
    };
    return html`<label class="choice">
      <input type="radio" name=${group} checked=${way === name} onChange=${onChoose} /><span>${label}</span>
    </label>`;
  };
  const chip = (/** @type {string} */ column) => {
    const onValue = (/** @type {boolean} */ isIn) => {
      setChoosingColumns(true);
      setKey({ key: toggled(options.key, column, isIn) }, isIn ? [column] : []);
    };
    return html`<${CheckField} label=${html`<span class="name">${column}</span>`} aria-label="Key column ${column}"
      value=${Boolean(itemNaming(options.key, column))} onValue=${onValue} />`;
  };

  const suggested = suggestedIndex(options, shape);
  const names = suggested?.columns.join(", ");
  const origin = suggested?.is_primary ? "the primary key" : "a unique index";
  const isInferred = "infer_key" in schemas && String(options.infer_key) !== "false";
  const withoutKey = isInferred
    ? "Infer one: the columns that are unique on both sides and pair the most rows. Failing that, whole rows are compared"
    : "No key: whole rows are compared, so a changed row shows as one missing and one extra";
  const suggestion = html`Suggested: <strong class="name">${names}</strong> <span class="muted">(${origin})</span>`;
  const leaveOut = () => {
    const ignored = suggested?.columns.reduce((rest, column) => toggled(rest, column, true), options.ignore_columns);
    onChange(withOptions(options, { ignore_columns: ignored }));
  };
  const other = html`<${Button} class="small wraps" onClick=${leaveOut}>Compare without ${names}<//>`;
  const indexes = unique.map(({ name, columns }) => [name, `${name} (${columns.join(", ")})`]);
  return html`<${Card} title="Key" hint="What pairs a source row with its copy."
    actions=${way === "suggested" && suggested && other}>
    <div class="stack">
      ${choice("suggested", suggested ? suggestion : withoutKey, () => setKey({}))}
      ${(unique.length > 0 || way === "index") && choice("index", "A unique index", () => setIndex(unique[0].name))}
      ${
        way === "index" &&
        html`<${Select} aria-label="Index" class="inset" choices=${indexes} value=${options.key_index} onValue=${setIndex} />`
      }
      ${choice("columns", "These columns", () => setKey({}))}
      ${way === "columns" && html`<div class="chips inset">${shape.sourceColumns.map(chip)}</div>`}
      ${way === "columns" && !options.key && html`<p class="help inset">Until one is ticked, the first choice holds.</p>`}
    </div>
  <//>`;
}
