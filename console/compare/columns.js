// Which columns are compared and masked, and which source column is paired with which target column.

import { sql } from "../client/api.js";
import { columnItem, itemsOf, selectFrom } from "../client/sql.js";
import { Checkbox, Field, Input, Select, SelectField, onEnter } from "../ui/fields.js";
import { useLoad } from "../ui/loading.js";
import { Badge } from "../ui/states.js";
import { Table } from "../ui/table.js";
import { html, useState } from "../ui/view.js";
import { Button, Card, Problem } from "../ui/widgets.js";
import { splitItem } from "./draft.js";
import { only, withOptions } from "./options.js";
import { fileOptions, itemNaming, keyColumns, toggled } from "./shape.js";

/** @typedef {import("./options.js").OptionProps & {shape: import("./shape.js").Shape}} ShapeProps */

/** @param {ShapeProps & {source: string, target: string, hasKey: boolean, isKeyOnly: boolean}} props */
export function ColumnsCard({ source, target, options, onChange, shape, hasKey, isKeyOnly }) {
  const pairing = { ...fileOptions(options), ...only(options, (name) => name === "mapping") };
  const query = selectFrom("reconcile_schema", [source, target], pairing);
  const mapped = useLoad(async (signal) => (options.mapping ? sql(query, signal) : null), [query]);
  const key = hasKey ? keyColumns(options, shape) : [];

  /** Pairs `left` with a target column, in place of whatever either was mapped to. */
  const map = (/** @type {string} */ left, /** @type {string} */ column) => {
    const right = columnItem(column);
    const others = itemsOf(options.mapping).filter((item) => {
      const sides = splitItem(item);
      return sides?.[0] !== left && sides?.[2] !== right;
    });
    onChange(withOptions(options, { mapping: column ? [...others, `${left} = ${right}`] : others }));
  };
  const isStored = (/** @type {SqlRow} */ { source_column: name }) =>
    name === null || shape.sourceColumns.includes(name);
  /** What the options call a row's column. An expression goes by its partner. */
  const nameOf = (/** @type {SqlRow} */ row) => (isStored(row) ? row.source_column : null) ?? row.target_column ?? "";
  /** @type {(option: string, row: SqlRow) => {isNamed: boolean, isFixed: boolean, set: (isIn: boolean) => void}} */
  const naming = (option, row) => {
    const names = [row.source_column, row.target_column].filter((name) => name !== null);
    const items = names.flatMap((name) => itemNaming(options[option], name) ?? []);
    const set = (/** @type {boolean} */ isIn) => {
      const without = names.reduce((rest, name) => toggled(rest, name, false), options[option]);
      onChange(withOptions(options, { [option]: toggled(without, nameOf(row), isIn) }));
    };
    // A pattern covers other columns too, so it is changed where it was typed.
    return { isNamed: items.length > 0, isFixed: items.some((item) => /^[^"]*\*/.test(item)), set };
  };
  const compare = (/** @type {SqlRow} */ row) => {
    const { isNamed, isFixed, set } = naming("ignore_columns", row);
    const isKey = key.includes(nameOf(row)) && !isNamed;
    return html`<${Checkbox} class="compared" aria-label="Compare ${nameOf(row)}" value=${!isNamed}
      disabled=${isKey || isFixed} title=${isKey ? "A key column is always compared" : undefined}
      onValue=${(/** @type {boolean} */ isTicked) => set(!isTicked)} />`;
  };
  const mask = (/** @type {SqlRow} */ row) => {
    const { isNamed, isFixed, set } = naming("mask_columns", row);
    return html`<${Checkbox} aria-label="Mask ${nameOf(row)}" value=${isNamed} disabled=${isFixed} onValue=${set} />`;
  };
  const partner = (/** @type {SqlRow} */ row) => {
    const { source_column: name, target_column: other } = row;
    if (name === null || !isStored(row)) return other;
    return html`<${Select} aria-label="Target column for ${name}" value=${other ?? ""}
      choices=${[["", other ? "(by name)" : "(none)"], ...shape.targetColumns]}
      onValue=${(/** @type {string} */ column) => map(columnItem(name), column)} />`;
  };
  const isRead = (/** @type {SqlRow} */ row) => !isKeyOnly || key.length === 0 || key.includes(nameOf(row));
  const keyTag = html` <span class="tag">key</span>`;
  /** @type {TableColumn<SqlRow>[]} */
  const columns = [
    { title: "Compare", class: "fit", cell: compare },
    { title: "Mask", class: "fit", cell: mask },
    {
      title: "Source column",
      class: "name",
      cell: (row) => [row.source_column ?? "–", key.includes(nameOf(row)) && keyTag],
    },
    { title: "Type", class: "type", cell: (row) => row.source_type },
    { title: "Target column", class: "name", cell: partner },
    { title: "Type", class: "type", cell: (row) => row.target_type },
    { title: "Compared as", cell: standing },
  ];
  return html`<${Card} title="Columns" class="columns stacked labelled"
    hint="Columns are paired by name unless you map them. A masked one is compared, and shown and saved as ***.">
    <div class="stack" aria-busy=${mapped.isLoading || undefined}>
      <${Problem} error=${mapped.error} />
      <${Table} label="Columns" columns=${columns} rows=${(mapped.value ?? shape.schema).filter(isRead)}
        rowKey=${(/** @type {SqlRow} */ row) => row.source_column ?? ` ${row.target_column}`} />
    </div>
    <${ExpressionMapper} targetColumns=${shape.targetColumns} onMap=${map} />
  <//>`;
}

/** @param {SqlRow} row */
function standing({ category, compared_as: type }) {
  if (category === "missing_in_target") return html`<${Badge} state="fail" label="Map it or leave it out" />`;
  if (category === "missing_in_source") return html`<${Badge} state="skipped" label="Only in the target" />`;
  return html`${type} ${category === "type_mismatch" && html`<${Badge} state="error" label="Types differ" />`}`;
}

/** @param {{targetColumns: string[], onMap: (expression: string, column: string) => void}} props */
function ExpressionMapper({ targetColumns, onMap }) {
  const [expression, setExpression] = useState("");
  const [chosen, setColumn] = useState("");
  const column = targetColumns.includes(chosen) ? chosen : targetColumns[0];
  const add = () => {
    if (expression.trim()) onMap(expression.trim(), column);
    setExpression("");
  };
  // The run does not start while an expression is typed and not added.
  const hold = (/** @type {HTMLElement | null} */ row) =>
    row?.querySelector("input")?.setCustomValidity(expression.trim() ? "Press Map to add this, or clear it." : "");
  const box = (/** @type {object} */ ids) =>
    html`<${Input} ...${ids} class="name" placeholder="such as: cents / 100.0"
      value=${expression} onValue=${setExpression} onKeyDown=${onEnter(add)} />`;
  return html`<details>
    <summary>Map an expression</summary>
    <div class="filter-row" ref=${hold}>
      <${Field} label="Expression in the source's SQL">${box}<//>
      <${SelectField} label="Equals target column" choices=${targetColumns} value=${column} onValue=${setColumn}
        onKeyDown=${onEnter(add)} />
      <${Button} onClick=${add}>Map<//>
    </div>
  </details>`;
}

/**
 * Adds the rules of `reconcile_rules`, one at a time.
 * @param {ShapeProps} props
 */
export function RulesEditor({ options, onChange, shape: { sourceColumns, targetColumns } }) {
  const [left, setLeft] = useState(sourceColumns[0]);
  const [sign, setSign] = useState("=");
  const [right, setRight] = useState(targetColumns[0]);
  const rules = itemsOf(options.rules);
  const set = (/** @type {string[]} */ wanted) => onChange(withOptions(options, { rules: [...new Set(wanted)] }));
  const chip = (/** @type {string} */ rule) =>
    html`<${Button} class="name wraps" title="Remove" onClick=${() => set(rules.filter((other) => other !== rule))}>
      ${rule} ✕
    <//>`;
  return html`
    <div class="filter-row">
      <${SelectField} label="Source column" choices=${sourceColumns} value=${left} onValue=${setLeft} />
      <${SelectField} label="Must be" choices=${["=", "<>", "<", "<=", ">", ">="]} value=${sign} onValue=${setSign} />
      <${SelectField} label="Target column" choices=${targetColumns} value=${right} onValue=${setRight} />
      <${Button} onClick=${() => set([...rules, `${columnItem(left)} ${sign} ${columnItem(right)}`])}>Add the rule<//>
    </div>
    <div class="chips">${rules.length > 0 ? rules.map(chip) : html`<span class="muted">No rule yet.</span>`}</div>
  `;
}
