// The head of a result: its verdict, what that is about, and the account of its rows.

import { Time, count, counted, duration, modeName, sentence } from "../ui/format.js";
import { OverviewTiles, Tiles, symbolFor } from "../ui/states.js";
import { html } from "../ui/view.js";
import { measured, text } from "./checks.js";
import { Scope, callsOf, scopeLines } from "./scope.js";

/** The rows that are neither equal nor a difference. */
export const SET_ASIDE = ["tolerated", "accepted", "in_flight", "unsettled"];

/** @param {{run: Run, lead?: Row, actions?: View}} props */
export function Verdict({ run, lead, actions }) {
  const facts = [
    `Run ${run.run_id}`,
    run.monitor === null ? modeName(run.mode) : `Monitor ${run.monitor}`,
    html`<${Time} at=${run.started_at} namesZone />`,
    run.duration_ms !== null && duration(run.duration_ms),
    lead?.key_columns && `Key: ${lead.key_columns}${lead.key_origin === "inferred" ? " (inferred)" : ""}`,
    lead?.window_to && `Window: ${lead.window_from ?? "start"} to ${lead.window_to}`,
    run.user && `By ${run.user}`,
  ];
  const hasManyTables = run.overview.total > 1;
  const calls = run.results.flatMap(callsOf);
  const shared = scopeLines(calls, hasManyTables);
  const isUneven = scopeLines(calls).some((line) => !shared.includes(line));
  const threshold = lead && measured(lead);
  return html`<section class="card verdict ${run.status}">
    <header>
      <span class="emblem ${run.status}" aria-hidden="true">${symbolFor(run.status)}</span>
      <div>
        <h1>${verdictTitle(run)} <span class="name">${subjectOf(run)}</span></h1>
        <p class="headline">${headline(run, lead)}</p>
        ${lead?.check_name === "keys" && html`<p>Only the keys were compared, so a changed row is not found.</p>`}
        ${threshold?.isGiven && html`<p>The difference is ${threshold.difference}, and passes when ${threshold.limit}.</p>`}
        <${Scope} lines=${shared}>${isUneven && html`<span>Some tables have further options, listed below.</span>`}<//>
        <ul class="facts">${facts.filter(Boolean).map((fact) => html`<li>${fact}</li>`)}</ul>
      </div>
    </header>
    ${hasManyTables && html`<${OverviewTiles} overview=${run.overview} />`}
    <${Account} run=${run} lead=${lead} />
    <${Servers} results=${run.results} />
    <${Notes} run=${run} lead=${lead} />
    ${actions && html`<div class="actions">${actions}</div>`}
  </section>`;
}

/**
 * The word of a run's state, and what that means here.
 * @param {Run} run
 */
export function verdictTitle({ status, differences, identical, cutover, source_rows, target_rows }) {
  const isWithin = (differences ?? 0) > 0;
  const isEmpty = source_rows === 0 && target_rows === 0;
  /** @type {Partial<Record<Status, string | false>>} */
  const meanings = {
    pass: isWithin ? "within the threshold" : isEmpty ? "no rows to compare" : identical && "the tables match",
    fail: isWithin && "differences found",
    error: "could not tell",
    skipped: "nothing was compared",
  };
  const meaning = cutover ? `${cutover.safe ? "safe" : "not safe"} to switch` : meanings[status];
  return meaning ? `${sentence(status)}: ${meaning}` : sentence(status);
}

/** @param {RunSummary} run */
export function subjectOf(run) {
  return run.tables.length > 1 ? counted(run.tables.length, "table pair") : (run.tables[0] ?? "");
}

/**
 * @param {Run} run
 * @param {Row | undefined} lead
 */
function headline(run, lead) {
  if (run.cutover) return run.cutover.summary;
  /** @type {(part: number, all: number, noun: string, verb: string) => string} */
  const share = (part, all, noun, verb) => `${count(part)} of ${counted(all, noun)} ${verb}ed.`;
  const { total, consistent } = run.overview;
  if (total > 1) return share(consistent, total, "table", "pass");
  const hashes = run.results.filter((row) => row.check_name === "columns");
  if (hashes.length > 0 && run.status === "pass") return `All ${counted(hashes.length, "column")} match.`;
  // A threshold can excuse the rows while the columns still differ.
  if (lead?.status === run.status) return text(lead, "summary");
  if (run.status !== "pass" && run.status !== "fail") return run.summary;
  const alike = run.results.filter((row) => row.status === run.status);
  return share(alike.length, run.results.length, "check", run.status);
}

/**
 * What became of each row of the two sides.
 * @param {{run: Run, lead?: Row}} props
 */
function Account({ run, lead }) {
  if (run.source_rows === null) return null;
  const counting = run.results.filter((row) => row.check_name === "content" || row === lead);
  const sum = (/** @type {string} */ name) => counting.reduce((all, row) => all + Number(row[name] ?? 0), 0);
  const hasAccount = counting.some((row) => typeof row.missing === "number");
  /** @type {[string, View, string?][]} */
  const figures = [
    ["Source rows", count(run.source_rows)],
    ["Target rows", count(run.target_rows)],
  ];
  // These do not say on which side their rows are, so that the equal ones cannot be worked out.
  const isExact = sum("accepted") + sum("in_flight") + sum("unsettled") === 0;
  const countsEachRowOnce = sum("source_rows") === run.source_rows;
  const readsValues = lead?.check_name !== "keys";
  if (hasAccount && isExact && countsEachRowOnce && readsValues) {
    figures.push(["Equal", count(sum("source_rows") - sum("missing") - sum("changed") - sum("tolerated"))]);
  }
  const kinds = readsValues || sum("changed") > 0 ? ["missing", "extra", "changed"] : ["missing", "extra"];
  for (const kind of hasAccount ? kinds : []) figures.push([sentence(kind), count(sum(kind)), kind]);
  for (const name of SET_ASIDE.filter(sum)) figures.push([sentence(name), count(sum(name))]);
  // Rows that were set aside leave their buckets clean.
  if (lead?.severity && (lead.severity !== "identical" || run.identical)) {
    figures.push(["Drift", sentence(text(lead, "severity"))]);
  }
  return html`<${Tiles} figures=${figures} />`;
}

/**
 * Where the two sides are. A file has no line, since its name is its path.
 * @param {{results: Row[]}} props
 */
function Servers({ results }) {
  const sides = ["source", "target"].flatMap((side) => {
    const places = [...new Set(results.flatMap((row) => text(row, `${side}_location`) || []))];
    return places.length > 0
      ? html`<span>${sentence(side)}${places.map((place) => [" ", html`<code>${place}</code>`])}</span>`
      : [];
  });
  return sides.length > 0 && html`<p class="servers muted">${sides}</p>`;
}

/**
 * The notes that hold for the whole run. The others stand beside their results.
 * @param {{run: Run, lead?: Row}} props
 */
function Notes({ run, lead }) {
  const isShared = run.results.every((row) => row.notes === run.results[0].notes);
  const row = isShared ? run.results[0] : lead;
  const lines = row ? text(row, "notes").split("\n").filter(Boolean) : [];
  return (
    lines.length > 0 && html`<ul class="notes" aria-label="Notes">${lines.map((line) => html`<li>${line}</li>`)}</ul>`
  );
}
