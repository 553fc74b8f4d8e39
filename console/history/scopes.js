// The options that were in force in past runs, in brief, to stand beside their verdicts in a list.

import { sql } from "../client/api.js";
import { scopeLines } from "../result/scope.js";
import { count } from "../ui/format.js";

const SHOWN_LINES = 4;

/**
 * The first lines of each run's scope, and how many more it has.
 * @param {number[]} ids
 * @param {AbortSignal} signal
 * @returns {Promise<Map<number, string[]>>}
 */
export async function readScopes(ids, signal) {
  const query = `
    SELECT DISTINCT run_id, options FROM concord.results
    WHERE run_id >= ${Math.min(...ids)} AND run_id <= ${Math.max(...ids)} AND run_id IN (${ids.join()}) AND options <> '{}'`;
  const rows = ids.length > 0 ? await sql(query, signal) : [];
  const callsIn = (/** @type {number} */ id) =>
    rows.filter((row) => Number(row.run_id) === id).flatMap((row) => JSON.parse(row.options ?? "[]"));
  return new Map(ids.map((id) => [id, briefly(scopeLines(callsIn(id)))]));
}

/** @param {string[]} lines */
function briefly(lines) {
  const rest = lines.length - SHOWN_LINES;
  return rest > 1 ? [...lines.slice(0, SHOWN_LINES), `${count(rest)} more`] : lines;
}
