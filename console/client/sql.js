// Writes SQL. Every name and value from a user or a database goes through here.

/** The options whose meaning depends on what a check counts. */
export const MEASURE = ["operator", "threshold", "difference_type", "group_by"];

/** @param {string} text */
export function literal(text) {
  return `'${text.replaceAll("'", "''")}'`;
}

/**
 * A saved object's name. It is always quoted, since it may be a keyword.
 * @param {string} name
 */
export function identifier(name) {
  return `"${name.replaceAll('"', '""')}"`;
}

/**
 * @param {Options} options
 * @param {"=" | "=>"} sign
 */
export function assignments(options, sign) {
  return Object.entries(options).flatMap(([name, value]) =>
    value === undefined || value === null ? [] : `${name} ${sign} ${written(value)}`,
  );
}

/** @param {OptionValue} value */
function written(value) {
  return typeof value === "object" ? `[${itemsOf(value).map(literal).join(", ")}]` : literal(String(value));
}

/**
 * A side as a check takes it. Tables with commas between them, as a result names them, are its shards.
 * @param {string} text
 */
export function sideOf(text) {
  const names = text.split(",").map((name) => name.trim());
  return names.length > 1 && names.every((name) => /^\w+\.[\w.*]+$/.test(name)) ? names : text;
}

/**
 * @param {string} name a `reconcile_*` function
 * @param {string[]} sides
 * @param {Options} options
 */
export function selectFrom(name, sides, options) {
  return `SELECT * FROM ${name}(${[...sides.map(sideOf).map(written), ...assignments(options, "=>")].join(", ")})`;
}

/**
 * A column as an item of an option, which would otherwise be cut at a comma or a sign.
 * @param {string} name
 */
export function columnItem(name) {
  return /[,=<>*]|^\s|\s$/.test(name) && !name.includes('"') ? `"${name}"` : name;
}

/**
 * The items of an option that is a list.
 * @param {OptionValue | undefined} value
 */
export function itemsOf(value) {
  if (Array.isArray(value)) return value;
  // The API also takes an object for items that read `left = right`.
  if (typeof value === "object") return Object.entries(value ?? {}).map(([left, right]) => `${left} = ${right}`);
  return value === undefined ? [] : [String(value)];
}

/**
 * The items of an option that names columns. One string may hold several.
 * @param {OptionValue | undefined} value
 */
export function namesOf(value) {
  const items = Array.isArray(value) ? value : (String(value ?? "").match(/(?:"[^"]*"|[^,])+/g) ?? []);
  return items.map((item) => item.trim()).filter(Boolean);
}
