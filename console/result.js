// A run that has ended: its verdict first, then what explains it.

import { bucketMap } from "./bucket-map.js";
import { diffGrid } from "./diff-grid.js";
import { h } from "./dom.js";
import { count, counted, duration, modeName, sentence, time } from "./format.js";
import { columnCounts, findings, profile, queries, schema, text, verdicts } from "./sections.js";
import { card, overviewTiles, symbolOf, tiles } from "./widgets.js";

const DIFFS = ["row-level", "column-level", "deep"];
const NONE_KEPT =
  "They were counted, but none was kept: the run was told to keep none, or a source lets no values out.";

/**
 * @param {Run} run
 * @param {{actions?: Child, download: Child}} controls
 * @returns {Child}
 */
export function result(run, { actions, download }) {
  const lead = leadOf(run);
  const grid = run.diffs.length > 0 ? diffGrid(run, download) : null;
  const showRows = grid?.show ?? null;
  const others = run.results.filter((row) => row !== lead || ["operator", "rule"].some((name) => name in row));
  const hashes = others.filter((row) => row.check_name === "columns" && "source_hash" in row);
  const rest = others.filter((row) => !hashes.includes(row) && !(run.mode === "schema" && row.category));
  const columns = [columnCounts(run, showRows), schema(run.mode === "schema" ? run.results : run.schema)];
  return [
    h(
      "section",
      { class: `card verdict ${run.status}` },
      banner(run, lead),
      figures(run, lead),
      servers(run),
      scope(run),
      notes(run, lead),
      h("div", { class: "actions" }, actions),
    ),
    findings(run, showRows),
    verdicts("Checks", rest),
    run.bucket_map && bucketMap(run.bucket_map, showRows),
    columns.some(Boolean) && h("div", { class: "beside" }, columns),
    verdicts("Column hashes", hashes),
    grid?.element ?? (run.truncated && card("Differing rows", { hint: NONE_KEPT })),
    profile(run.profile),
    queries(run),
  ];
}

/**
 * The one result that speaks for the run, if there is one.
 * @param {Run} run
 */
function leadOf({ results, mode }) {
  if (results.length === 1) return results[0];
  const content = results.filter((row) => row.check_name === "content");
  return DIFFS.includes(mode) && content.length === 1 ? content[0] : undefined;
}

/** @param {Run} run */
export function verdictOf(run) {
  const isWithin = (run.differences ?? 0) > 0;
  const pass = isWithin ? "Within the threshold" : run.identical ? "The tables match" : "Passed";
  const fail = run.differences === 0 ? "Failed" : "Differences found";
  return { pass, fail, error: "Could not tell", skipped: "Skipped", running: "Running", queued: "Queued" }[run.status];
}

/** @param {RunSummary} run */
export function subjectOf(run) {
  return run.tables.length > 1 ? counted(run.tables.length, "table pair") : (run.tables[0] ?? "");
}

/**
 * @param {Run} run
 * @param {Row | undefined} lead
 */
function banner(run, lead) {
  const facts = [
    `Run ${run.run_id}`,
    run.monitor === null ? modeName(run.mode) : `Monitor ${run.monitor}`,
    time(run.started_at, true),
    run.duration_ms !== null && duration(run.duration_ms),
    lead?.key_columns && `Key: ${lead.key_columns}`,
    lead?.window_to && `Window: ${lead.window_from ?? "start"} to ${lead.window_to}`,
    run.user && `By ${run.user}`,
  ].filter(Boolean);
  return h(
    "header",
    null,
    h("span", { class: `emblem ${run.status}`, "aria-hidden": "true" }, symbolOf(run.status)),
    h(
      "div",
      null,
      h("h1", null, verdictOf(run), " ", h("span", { class: "name" }, subjectOf(run))),
      h("p", { class: "headline" }, headline(run, lead)),
      h(
        "ul",
        { class: "facts" },
        facts.map((fact) => h("li", null, fact || "")),
      ),
    ),
  );
}

/**
 * @param {Run} run
 * @param {Row | undefined} lead
 */
function headline(run, lead) {
  const { total, consistent } = run.overview;
  if (total > 1)
    return `${count(consistent)} of ${counted(total, "table")} ${consistent === 1 ? "is" : "are"} consistent.`;
  const hashes = run.results.filter((row) => row.check_name === "columns");
  if (hashes.length > 0 && run.status === "pass") return `All ${counted(hashes.length, "column")} match.`;
  // A threshold can excuse the rows while the columns still differ.
  if (lead?.status === run.status) return text(lead, "summary");
  if (run.status !== "pass" && run.status !== "fail") return run.summary;
  const alike = run.results.filter((row) => row.status === run.status).length;
  return `${count(alike)} of ${counted(run.results.length, "check")} ${run.status}ed.`;
}

/**
 * @param {Run} run
 * @param {Row | undefined} lead
 */
function figures(run, lead) {
  if (run.overview.total > 1) return overviewTiles(run.overview);
  if (run.source_rows === null) return false;
  /** @type {Parameters<typeof tiles>[0]} */
  const shown = [
    ["Source rows", count(run.source_rows)],
    ["Target rows", count(run.target_rows)],
  ];
  for (const kind of /** @type {const} */ (["missing", "extra", "changed"])) {
    const found = run[kind] ?? lead?.[kind];
    if (typeof found === "number") shown.push([sentence(kind), count(found), kind]);
  }
  for (const name of ["tolerated", "accepted", "in_flight", "unsettled"]) {
    if (lead?.[name]) shown.push([sentence(name), count(lead[name])]);
  }
  // Rows that were set aside leave their buckets clean.
  if (lead?.severity && (lead.severity !== "identical" || run.identical))
    shown.push(["Drift", sentence(text(lead, "severity"))]);
  return tiles(shown);
}

/**
 * Where the two sides are. A file has no line, since its name is its path.
 * @param {Run} run
 */
function servers({ results }) {
  const sides = ["source", "target"].flatMap((side) => {
    const places = new Set(results.map((row) => text(row, `${side}_location`)).filter(Boolean));
    return places.size > 0 ? [sentence(side), ...[...places].map((place) => h("code", null, place))] : [];
  });
  return sides.length > 0 && h("p", { class: "servers muted" }, sides);
}

/**
 * The options in force, a saved pair's too: "the tables match" means less under a filter.
 * @param {Run} run
 */
function scope({ results, overview }) {
  const calls = results.flatMap((row) => row.options ?? []).map((options) => new Map(Object.entries(options)));
  /** @type {(name: string, item: unknown) => boolean} */
  const holdsForAll = (name, item) => calls.every((options) => [options.get(name)].flat().includes(item));
  const lines = new Set(
    calls.flatMap((options) =>
      [...options].flatMap(([name, value]) => {
        // Of many tables, only what holds for all. A note names the pair that adds to it.
        const items = [value].flat().filter((item) => overview.total <= 1 || holdsForAll(name, item));
        return items.length > 0 ? `${name}: ${items.join(", ")}` : [];
      }),
    ),
  );
  return (
    lines.size > 0 &&
    h(
      "p",
      { class: "scope muted" },
      "With",
      [...lines].map((line) => h("code", null, line)),
    )
  );
}

/**
 * The notes that hold for the whole run. The others stand beside their results.
 * @param {Run} run
 * @param {Row | undefined} lead
 */
function notes(run, lead) {
  const isShared = run.results.every((row) => row.notes === run.results[0].notes);
  const rows = isShared ? run.results.slice(0, 1) : lead ? [lead] : [];
  const lines = rows.flatMap((row) => text(row, "notes").split("\n")).filter(Boolean);
  const items = lines.map((line) => h("li", null, line));
  return items.length > 0 && h("ul", { class: "notes", "aria-label": "Notes" }, items);
}
