// The request that repeats a run, with a finding's hint or an accept list added.

import { startRun } from "../client/api.js";
import { itemsOf, namesOf, sideOf } from "../client/sql.js";
import { splitItem } from "../compare/draft.js";
import { routeFor, takesSchemas } from "../compare/modes.js";
import { only, optionSchemas, takes } from "../compare/options.js";
import { callsOf } from "../result/scope.js";

/**
 * Runs once more with some options changed. A monitor or a pair stays as it is: its check of one table is run by itself.
 * @param {Run} run
 * @param {string | undefined} sourceTable The table that the change is about.
 * @param {(inForce: Options) => Options} change
 */
export async function runAgain(run, sourceTable, change) {
  const results = run.results.filter((row) => !sourceTable || row.source_table === sourceTable);
  const result = results.find((row) => row.check_name === "content") ?? results[0];
  const [inForce = {}] = callsOf(result);
  if (run.request) {
    // The options of a call replace those of its pair, so a change must start from both.
    const changes = change(run.request.pair ? inForce : run.request);
    // In a run of many tables it is the other way round, and the change would be lost on a table that has a pair.
    const isOfPair = (/** @type {string} */ name) =>
      name in inForce && String(namesOf(inForce[name])) !== String(namesOf(run.request?.[name]));
    const isOverruled = takesSchemas(run.mode) && Object.keys(changes).some(isOfPair);
    if (!isOverruled) return startRun(routeFor(run.mode), { ...run.request, ...changes });
  }
  const schemas = await optionSchemas();
  const options = only(inForce, (name) => takes(schemas, "row-level", name));
  const sides = { source_fqn: sideNamed(result.source_table), target_fqn: sideNamed(result.target_table) };
  return startRun("row-level", { ...sides, ...options, ...change(options) });
}

/**
 * The side that gets this name again, which an accept list is bound to. A query's name is the query in brackets.
 * @param {unknown} name
 */
function sideNamed(name) {
  const text = String(name);
  return /^\(.*\)$/s.test(text) && !/\), \(\s*select\b/i.test(text) ? text.slice(1, -1) : sideOf(text);
}

/**
 * The options that a hint sets, joined with what those options hold already.
 * @param {Record<string, string>} hint
 * @param {Options} inForce
 * @param {OptionSchemas} schemas
 * @returns {Options}
 */
export function hinted(hint, inForce, schemas) {
  const entries = Object.entries(hint).map(([name, value]) => {
    const { type } = schemas[name];
    if (!type.includes("array")) return [name, value];
    if (name.endsWith("filter")) return [name, [...itemsOf(inForce[name]), value]];
    const held = type.includes("object") ? itemsOf(inForce[name]) : namesOf(inForce[name]);
    const kept = held.filter((item) => item !== "false" && subjectOf(name, item) !== subjectOf(name, value));
    return [name, [...kept, value]];
  });
  return Object.fromEntries(entries);
}

/**
 * What an item of an option is about, such as `amount` in `amount = 0.01`. A later item on it replaces it.
 * @param {string} option
 * @param {string} item
 */
function subjectOf(option, item) {
  const [left, , right] = splitItem(item) ?? [item, "", item];
  return option === "mapping" ? right : left;
}
