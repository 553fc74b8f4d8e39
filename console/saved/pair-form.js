// The dialog that makes and edits a pair.

import { get } from "../client/api.js";
import { assignments, identifier, literal } from "../client/sql.js";
import { OptionField, OptionGroups, optionSchemas, takes } from "../compare/options.js";
import { TextField } from "../ui/fields.js";
import { Loaded, useLoad } from "../ui/loading.js";
import { html, useId } from "../ui/view.js";
import { NameField, SaveDialog, bound, useForm } from "./dialogs.js";

const TYPING_PAUSE_MS = 200;
/** The kind of run whose options the form offers. */
const MODE = "row-level";

/** @typedef {{name: string, source: string, target: string, description: string, options: Options}} PairValues */

/** @param {FormProps & {pair?: SavedPair, first?: Partial<PairValues>}} props `first` fills in a new one. */
export function PairDialog({ objects, pair, first, ...dialog }) {
  const saved = Object.entries(pair?.options ?? {}).map(([name, items]) => [
    name,
    items.length === 1 ? items[0] : items,
  ]);
  const form = useForm({
    name: pair?.name ?? "",
    source: pair?.source_table ?? "",
    target: pair?.target_table ?? "",
    description: pair?.description ?? "",
    options: /** @type {Options} */ (Object.fromEntries(saved)),
    ...first,
  });
  const { values, change } = form;
  const { name, source, target, description, options } = values;
  const statements = () => {
    const given = assignments({ ...options, description: description || undefined }, "=");
    const head = `CREATE ${pair ? "OR REPLACE " : ""}PAIR ${identifier(name)} FROM ${literal(source)} TO ${literal(target)}`;
    const create = given.length > 0 ? `${head}\n  WITH (${given.join(", ")})` : head;
    return pair?.enabled === false ? [create, `ALTER PAIR ${identifier(name)} DISABLE`] : [create];
  };
  const schemas = useLoad(optionSchemas, []);
  const groups = (/** @type {OptionSchemas} */ known) => {
    const props = { schemas: known, options, onChange: (/** @type {Options} */ all) => change({ options: all }) };
    const everGiven = Object.keys({ ...pair?.options, ...first?.options });
    const ofOtherChecks = everGiven.filter((option) => option in known && !takes(known, MODE, option));
    const field = (/** @type {string} */ option) => html`<${OptionField} key=${option} name=${option} ...${props} />`;
    return html`
      <div class="fields">${["key", "mask_columns", ...ofOtherChecks].map(field)}</div>
      <div><${OptionGroups} mode=${MODE} placed=${["key", "mask_columns", "max_diffs"]} ...${props} /></div>
    `;
  };
  return html`<${SaveDialog} kind="pair" name=${name} isNew=${!pair} form=${form} statements=${statements} ...${dialog}>
    <div class="fields">
      ${!pair && html`<${NameField} taken=${objects.pairs} ...${bound(values, change, "name")} />`}
      <${TextField} label="Description" ...${bound(values, change, "description")} />
    </div>
    <div class="fields">
      <${TableField} label="Source table" ...${bound(values, change, "source")} />
      <${TableField} label="Target table" ...${bound(values, change, "target")} />
    </div>
    <${Loaded} load=${schemas}>${groups}<//>
  <//>`;
}

/**
 * A side: a table, whose names are offered, or a view, a file or a query.
 * @param {{label: string, value: string, onValue: (side: string) => void}} props
 */
function TableField(props) {
  const id = useId();
  const search = props.value.slice(0, 200);
  const found = useLoad((signal) => get("/reconciliation/tables", { search }, signal), [search], {
    delay: TYPING_PAUSE_MS,
  });
  /** @type {Table[]} */
  const tables = found.value?.tables ?? [];
  const shape = props.value.includes("\n") ? { rows: 4 } : { list: id };
  return html`<div>
    <${TextField} required class="name" placeholder="source.table" ...${shape} ...${props} />
    <datalist id=${id}>${tables.map(({ name }) => html`<option value=${name} />`)}</datalist>
  </div>`;
}
