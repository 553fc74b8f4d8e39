// The tables of a run that has many: one line for each pair, which leads to its result.

import { Input, Select } from "../ui/fields.js";
import { count, sentence } from "../ui/format.js";
import { Badge, WORST_FIRST } from "../ui/states.js";
import { Paged, Table } from "../ui/table.js";
import { html, useMemo, useState } from "../ui/view.js";
import { Card, Empty } from "../ui/widgets.js";
import { tablesOf, text } from "./checks.js";
import { Scope, callsOf, scopeLines } from "./scope.js";
import { SET_ASIDE } from "./verdict.js";

const PAGE_TABLES = 25;
/** The most results whose summaries a table's line gives. */
const MAX_REASONS = 3;
/** As in the overview, a table that has a check that passes is not skipped. */
const DECIDING_FIRST = ["error", "fail", "pass", "skipped"];

/** @typedef {{name: string, status: string, results: Row[]}} TableLine */

/** @param {Pick<ResultControls, "tableAddress"> & {run: Run}} props */
export function Tables({ run, tableAddress }) {
  const lines = useMemo(() => linesOf(run.results), [run]);
  const shared = useMemo(() => scopeLines(run.results.flatMap(callsOf), true), [run]);
  const [search, setSearch] = useState("");
  const [status, setStatus] = useState("");
  const found = lines.filter(
    (line) => line.name.toLowerCase().includes(search.toLowerCase()) && (!status || line.status === status),
  );
  const name = (/** @type {TableLine} */ line) => {
    const { source_table: source, target_table: target } = line.results[0];
    if (!tableAddress || !source || !target) return line.name;
    return html`<a href=${tableAddress(String(source), String(target))}>${line.name}</a>`;
  };
  const about = (/** @type {TableLine} */ line) => html`
    ${reasons(line).map((reason) => html`<p>${reason}</p>`)}
    ${notesOf(line).map((each) => html`<p class="note">${each}</p>`)}
    <${Scope} lines=${scopeLines(line.results.flatMap(callsOf)).filter((each) => !shared.includes(each))} />
  `;
  /** @type {(column: string, title?: string) => TableColumn<TableLine> | false} */
  const figure = (column, title = sentence(column)) =>
    lines.some((line) => total(line, column)) && {
      title,
      class: "number minor",
      cell: (line) => count(total(line, column)),
    };
  /** @type {(TableColumn<TableLine> | false)[]} */
  const columns = [
    { title: "Status", class: "fit", cell: (line) => html`<${Badge} state=${line.status} />` },
    { title: "Tables", class: "name subject", cell: name },
    figure("source_rows", "Rows"),
    ...["missing", "extra", "changed", ...SET_ASIDE].map((column) => figure(column)),
    { title: "Summary", class: "prose", cell: about },
  ];
  const page = (/** @type {TableLine[]} */ rows) => html`<${Table} label="Tables" columns=${columns} rows=${rows} />`;
  const states = [["", "Any status"], ...WORST_FIRST.map((state) => [state, sentence(state)])];
  return html`<${Card} title="Tables" class="stacked" hint="Each by its worst check.">
    <div class="filters">
      <${Input} type="search" placeholder="Search tables" aria-label="Search tables" value=${search} onValue=${setSearch} />
      <${Select} aria-label="Status" choices=${states} value=${status} onValue=${setStatus} />
    </div>
    ${
      found.length > 0
        ? html`<${Paged} key="${status} ${search}" items=${found} size=${PAGE_TABLES}>${page}<//>`
        : html`<${Empty} title="No table matches" />`
    }
  <//>`;
}

/**
 * @param {Row[]} all
 * @returns {TableLine[]}
 */
function linesOf(all) {
  /** @type {Map<string, Row[]>} */
  const byName = new Map();
  for (const row of all) {
    const name = tablesOf(row) || text(row, "monitor_check");
    byName.set(name, [...(byName.get(name) ?? []), row]);
  }
  const lines = [...byName].map(([name, results]) => {
    const status = DECIDING_FIRST.find((state) => results.some((row) => row.status === state)) ?? "error";
    return { name, status, results };
  });
  const rank = (/** @type {TableLine} */ line) => WORST_FIRST.indexOf(line.status);
  return lines.sort((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name));
}

/**
 * A count of a table's content check, over its groups. Without that check, of the first that has the count.
 * @param {TableLine} line
 * @param {string} column
 */
function total({ results }, column) {
  const counting = results.filter((row) => typeof row[column] === "number");
  const first = counting.find((row) => row.check_name === "content") ?? counting.at(0);
  const parts = counting.filter(
    (row) => row.check_name === first?.check_name && row.monitor_check === first?.monitor_check,
  );
  return first && parts.reduce((sum, row) => sum + Number(row[column]), 0);
}

/**
 * The summaries of the results that gave a table its status.
 * @param {TableLine} line
 */
function reasons({ status, results }) {
  const isBad = (/** @type {Row} */ row) => row.status === "fail" || row.status === "error";
  const deciding = results.filter((row) => row.status === status || isBad(row));
  const content = deciding.filter((row) => row.check_name === "content");
  const telling = status === "pass" && content.length > 0 ? content : new Set([...content, ...deciding]);
  const all = [...new Set([...telling].map((row) => text(row, "summary")))];
  const rest = all.length - MAX_REASONS;
  return rest > 0 ? [...all.slice(0, MAX_REASONS), `And ${count(rest)} more.`] : all;
}

/**
 * A table's notes. Those of its schema check are left out where the content check has said the same more briefly.
 * @param {TableLine} line
 */
function notesOf({ results }) {
  const hasContent = results.some((row) => row.check_name === "content");
  const telling = results.filter((row) => !hasContent || !["schema", "row_count"].includes(text(row, "check_name")));
  return [...new Set(telling.flatMap((row) => text(row, "notes").split("\n")))].filter(Boolean);
}
