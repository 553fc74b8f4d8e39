// What the statements of a script gave: their rows as grids, with a download, and their notices.

import { ApiError } from "../client/api.js";
import { useAction } from "../ui/action.js";
import { count, counted, duration } from "../ui/format.js";
import { Paged, Table } from "../ui/table.js";
import { Value } from "../ui/value.js";
import { html } from "../ui/view.js";
import { Button, Card, Problem } from "../ui/widgets.js";

/** @param {{reply: ScriptResult}} props */
export function Results({ reply: { results, error, statements } }) {
  // What came before a query may have been a `SET` or a temporary view, without which it gives other rows.
  const standsAlone = (/** @type {number} */ at) => results.slice(0, at + 1).every((result) => result.is_query);
  const place = `Statement ${results.length + 1} of ${statements} failed. What ran before it stands, and nothing after it ran.`;
  return html`
    <${Problem} error=${error && new ApiError(error)}>${statements > 1 && html`<p>${place}</p>`}<//>
    ${results.map(
      (result, at) =>
        html`<${Result} result=${result} number=${statements > 1 ? at + 1 : null} standsAlone=${standsAlone(at)} />`,
    )}
  `;
}

/** @param {{result: StatementResult, number: number | null, standsAlone: boolean}} props */
function Result({ result, number, standsAlone }) {
  const { statement, tag, columns, numeric, rows, truncated, notices } = result;
  const downloadAll = useAction(async () => save("query.csv", await fetchCsv(statement)));
  const download = () => save(truncated ? "query-incomplete.csv" : "query.csv", csvOf(result));
  const actions =
    tag === null &&
    html`
      <${Button} class="small" onClick=${download}>${truncated ? "Download these rows" : "Download CSV"}<//>
      ${truncated && standsAlone && html`<${Button} class="small" aria-busy=${downloadAll.isBusy || undefined} onClick=${downloadAll.run}>Run again and download all<//>`}
    `;
  /** @type {TableColumn<(string | null)[]>[]} */
  const shown = columns.map((name, at) => ({
    title: html`<span class="name">${name}</span>`,
    class: numeric[at] ? "number" : undefined,
    cell: (row) => html`<${Value} text=${row[at]} name=${name} />`,
  }));
  const grid = (/** @type {(string | null)[][]} */ page) =>
    html`<${Table} label="Rows" columns=${shown} rows=${page} />`;
  const outcome = tag ?? (truncated ? `The first ${counted(rows.length, "row")}` : counted(rows.length, "row"));
  const hint = html`${duration(result.duration_ms)}${number && html`<span class="name statement">${statement}</span>`}`;
  return html`<${Card} class="query-result" title="${number ? `Statement ${number}: ` : ""}${outcome}" hint=${hint} actions=${actions}>
    ${truncated && html`<p class="notice">There are more than the ${count(rows.length)} that are shown.</p>`}
    ${notices.map((notice) => html`<p class="notice">${notice}</p>`)}
    <${Problem} error=${downloadAll.error} />
    ${tag === null && html`<${Paged} items=${rows}>${grid}<//>`}
  <//>`;
}

/**
 * The rows as the server's CSV has them: NULL is an empty field, and a spreadsheet runs no value as a formula.
 * @param {StatementResult} result
 */
function csvOf({ columns, rows }) {
  const field = (/** @type {string | null} */ text) => {
    if (text === null) return "";
    const isFormula = /^[\s\p{Cc}]*[=+\-@＝＋－＠]/u.test(text) && !/^[+-](\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text);
    const guarded = isFormula || /^['\t\r\n]/.test(text) ? `'${text}` : text;
    return /^$|^\s|\s$|[,;"\t\r\n]/.test(text) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
  };
  const lines = [columns, ...rows].map((row) => `${row.map(field).join(",")}\r\n`);
  return new Blob(["\ufeff", ...lines], { type: "text/csv" });
}

/**
 * All the rows of a query. An error on the way gives no file, and never a short one.
 * @param {string} query
 */
async function fetchCsv(query) {
  const headers = { "Content-Type": "application/json", "X-Requested-With": "console" };
  const cutShort = () => {
    throw new ApiError({ message: "the download was cut short", hint: "The query failed, or the connection did." });
  };
  const body = JSON.stringify({ sql: query });
  const response = await fetch("/sql/csv?bom=true", { method: "POST", headers, body }).catch(cutShort);
  if (!response.ok) throw new ApiError((await response.json().catch(cutShort)).error);
  return response.blob().catch(cutShort);
}

/**
 * @param {string} name
 * @param {Blob} content
 */
function save(name, content) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  // The browser has yet to read it.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
