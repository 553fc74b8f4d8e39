// The key, and which source column is compared with which target column.

import { get, loader, sql } from "./api.js";
import { fill, h, newId, refill } from "./dom.js";
import { field, only, setOption } from "./options.js";
import { sideOptions } from "./preview.js";
import { columnItem, itemsOf, namesOf, selectFrom } from "./sql.js";
import { badge, button, card, select, table } from "./widgets.js";

/**
 * What the two tables are like, before any mapping.
 * @typedef {object} Shape
 * @property {SqlRow[]} schema the rows of `reconcile_schema`
 * @property {string[]} sourceColumns
 * @property {string[]} targetColumns
 * @property {Table["unique_indexes"]} indexes of both sides, in the order in which a check tries them
 */

/**
 * @param {Draft} draft
 * @param {AbortSignal} signal
 * @returns {Promise<Shape>}
 */
export async function shapeOf({ source, target, options }, signal) {
  const indexesOf = async (/** @type {string} */ search) => {
    /** @type {{tables: Table[]}} */
    const { tables } = await get("/reconciliation/tables", { search }, signal);
    return tables.find((table) => table.name.toLowerCase() === search.toLowerCase())?.unique_indexes ?? [];
  };
  const ofFiles = only(sideOptions(options), (name) =>
    /^(separator|encoding|header_row|sheet|null_text|quoting|footer_rows)$/.test(name),
  );
  const described = sql(selectFrom("reconcile_schema", [source, target], ofFiles), signal);
  const [schema, ...indexes] = await Promise.all([described, indexesOf(source), indexesOf(target)]);
  const bySize = indexes.flatMap((side) => side.toSorted((a, b) => a.columns.length - b.columns.length));
  return {
    schema,
    sourceColumns: schema.flatMap((row) => row.source_column ?? []),
    targetColumns: schema.flatMap((row) => row.target_column ?? []),
    indexes: bySize.toSorted((a, b) => Number(b.is_primary) - Number(a.is_primary)),
  };
}

/**
 * @param {Options} options
 * @param {Shape} shape
 */
export function keyCard(options, { indexes, sourceColumns }) {
  const [body, group] = [h("div", { class: "stack" }), newId()];
  const [declared] = indexes;
  const guess = declared ? undefined : sourceColumns.find((name) => name.toLowerCase() === "id");
  if (guess && !options.key) options.key = [guess];
  const named = [...new Map(indexes.filter((each) => !each.is_primary).map((each) => [each.name, each])).values()];
  const isGuess = guess && String(options.key) === guess;
  let way = options.key_index ? "index" : options.key && !isGuess ? "columns" : "suggested";

  /** @type {(name: string, label: Child, key?: OptionValue, index?: string) => HTMLElement} */
  const choice = (name, label, key, index) => {
    const onchange = () => {
      way = name;
      setOption(options, "key", key);
      setOption(options, "key_index", index);
      draw();
    };
    const radio = h("input", { type: "radio", name: group, checked: way === name, "data-key": name, onchange });
    return h("label", { class: "choice" }, radio, h("span", null, label));
  };
  const draw = () => {
    const key = declared?.columns.join(", ") ?? guess;
    const origin = declared ? (declared.is_primary ? "the primary key" : "a unique index") : "by its name";
    const suggestion = key
      ? ["Suggested: ", h("strong", { class: "name" }, key), h("span", { class: "muted" }, ` (${origin})`)]
      : "No key: whole rows are compared, so a changed row shows as one missing and one extra";
    const choices = named.map(
      ({ name, columns }) => /** @type {[string, string]} */ ([name, `${name} (${columns.join(", ")})`]),
    );
    const choose = (/** @type {string} */ name) => setOption(options, "key_index", name);
    refill(
      body,
      choice("suggested", suggestion, guess && [guess]),
      named.length > 0 && choice("index", "A unique index", undefined, named[0].name),
      way === "index" && select(choices, String(options.key_index), choose, { "aria-label": "Index", class: "inset" }),
      choice("columns", "These columns"),
      way === "columns" &&
        h(
          "div",
          { class: "chips inset" },
          sourceColumns.map((name) => keyChip(options, name)),
        ),
    );
  };
  draw();
  return card("Key", { hint: "What pairs a source row with its copy." }, body);
}

/**
 * @param {Options} options
 * @param {string} name
 */
function keyChip(options, name) {
  const checked = namesOf(options.key).includes(columnItem(name));
  const onchange = (/** @type {{target: HTMLInputElement}} */ { target }) =>
    toggle(options, "key", name, target.checked);
  const box = h("input", { type: "checkbox", checked, "aria-label": `Key column ${name}`, onchange });
  return h("label", { class: "choice name" }, box, name);
}

/**
 * @param {Options} options
 * @param {string} option
 * @param {string} column
 * @param {boolean} isIn
 */
function toggle(options, option, column, isIn) {
  const others = namesOf(options[option]).filter((name) => name !== columnItem(column));
  setOption(options, option, isIn ? [...others, columnItem(column)] : others);
}

/**
 * @param {Draft} draft
 * @param {Shape} shape
 * @param {AbortSignal} leaving
 */
export function columnsCard({ source, target, options }, shape, leaving) {
  const [grid, mappings, failure] = [h("div"), h("div", { class: "chips" }), h("div")];
  const load = loader(failure, leaving);
  const setMapping = (/** @type {string[]} */ items) => {
    setOption(options, "mapping", items);
    const remove = (/** @type {string} */ item) => () => setMapping(items.filter((other) => other !== item));
    fill(
      mappings,
      items.map((item) => button(`${item} ✕`, remove(item), { class: "button small name", title: "Remove" })),
    );
    return load(async (signal) => {
      const query = selectFrom("reconcile_schema", [source, target], sideOptions(options));
      draw(items.length > 0 ? await sql(query, signal) : shape.schema);
      fill(failure);
    });
  };
  /** Pairs `left` with a target column, in place of whatever either was mapped to. */
  const map = (/** @type {string} */ left, /** @type {string} */ column) => {
    const right = columnItem(column);
    const others = itemsOf(options.mapping).filter(
      (item) => !item.startsWith(`${left} = `) && !item.endsWith(` = ${right}`),
    );
    return setMapping(column ? [...others, `${left} = ${right}`] : others);
  };
  const targets = shape.targetColumns.map((name) => /** @type {[string, string]} */ ([name, name]));
  const partner = (/** @type {SqlRow} */ { source_column: own, target_column: other }) => {
    if (own === null || !shape.sourceColumns.includes(own)) return other;
    const attributes = { "aria-label": `Target column for ${own}`, "data-key": `to ${own}` };
    return select(
      [["", other ? "(by name)" : "(none)"], ...targets],
      other ?? "",
      (name) => map(columnItem(own), name),
      attributes,
    );
  };
  const include = (/** @type {SqlRow} */ row) => {
    const name = row.source_column ?? row.target_column ?? "";
    const checked = !namesOf(options.ignore_columns).includes(columnItem(name));
    const onchange = (/** @type {{target: HTMLInputElement}} */ event) =>
      toggle(options, "ignore_columns", name, !event.target.checked);
    const isStored = row.source_column === null || shape.sourceColumns.includes(name);
    return h("input", { type: "checkbox", checked, disabled: !isStored, "aria-label": `Compare ${name}`, onchange });
  };
  const state = (/** @type {SqlRow} */ row) => {
    if (row.category === "missing_in_target") return badge("fail", "Map it or leave it out");
    if (row.category === "missing_in_source") return badge("skipped", "Only in the target");
    return [row.compared_as, " ", row.category === "type_mismatch" && badge("error", "Types differ")];
  };
  /** @type {TableColumn<SqlRow>[]} */
  const columns = [
    { title: "Compare", class: "fit", cell: include },
    { title: "Source column", class: "name", cell: (row) => row.source_column ?? "–" },
    { title: "Type", class: "type", cell: (row) => row.source_type },
    { title: "Target column", class: "name", cell: partner },
    { title: "Type", class: "type", cell: (row) => row.target_type },
    { title: "Compared as", cell: state },
  ];
  const draw = (/** @type {SqlRow[]} */ rows) => refill(grid, table("Columns", columns, rows));
  draw(shape.schema);
  void setMapping(itemsOf(options.mapping));

  const expression = h("input", { class: "name", placeholder: "such as: cents / 100.0", spellcheck: "false" });
  const to = select(targets, "", () => undefined);
  const add = () => expression.value.trim() && map(expression.value.trim(), to.value);
  const computed = h(
    "div",
    { class: "filter-row" },
    field("Expression in the source's SQL", expression),
    field("Equals target column", to),
    button("Map", add),
  );
  const more = h("details", null, h("summary", null, "Map an expression"), computed);
  return card(
    "Columns",
    { hint: "Columns are paired by name unless you map them.", actions: mappings, class: "columns" },
    failure,
    grid,
    more,
  );
}

/**
 * The rules of `reconcile_rules`, one on each line.
 * @param {Options} options
 * @param {Shape} shape
 */
export function rulesEditor(options, { sourceColumns, targetColumns }) {
  const list = h("div", { class: "chips" });
  const set = (/** @type {string[]} */ rules) => {
    setOption(options, "rules", rules);
    const remove = (/** @type {string} */ rule) => () => set(rules.filter((other) => other !== rule));
    const chips = rules.map((rule) => button(`${rule} ✕`, remove(rule), { class: "button name", title: "Remove" }));
    fill(list, chips.length > 0 ? chips : h("span", { class: "muted" }, "No rule yet."));
  };
  set(itemsOf(options.rules));
  const menu = (/** @type {string[]} */ names) =>
    select(
      names.map((name) => [name, name]),
      "",
      () => undefined,
    );
  const [left, sign, right] = [sourceColumns, ["=", "<>", "<", "<=", ">", ">="], targetColumns].map(menu);
  const add = () =>
    set([
      ...new Set([...itemsOf(options.rules), `${columnItem(left.value)} ${sign.value} ${columnItem(right.value)}`]),
    ]);
  const fields = [field("Source column", left), field("Must be", sign), field("Target column", right)];
  return [h("div", { class: "filter-row" }, fields, button("Add the rule", add)), list];
}
