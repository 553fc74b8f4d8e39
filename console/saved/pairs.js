// The page of saved pairs: whether each can be checked, and how its own last run ended.

import { HOME, go, queryString } from "../client/address.js";
import { sql, startRun } from "../client/api.js";
import { identifier, selectFrom } from "../client/sql.js";
import { Time, counted } from "../ui/format.js";
import { useLoad } from "../ui/loading.js";
import { Badge, OVERVIEW_STATES, OverviewTiles } from "../ui/states.js";
import { Paged } from "../ui/table.js";
import { html, useState } from "../ui/view.js";
import { Card, Empty } from "../ui/widgets.js";
import { Entry, ObjectsPage, OptionChips } from "./desk.js";
import { DropDialog } from "./dialogs.js";
import { PairDialog } from "./pair-form.js";
import { saveAll } from "./statements.js";

const PAGE_PAIRS = 20;
/** `source.table` or `source.schema.table`, and not a file. */
const PLAIN_TABLE = /^([^/"*\s]+)\.(?!(?:csv|tsv|parquet|jsonl?|gz|xlsx|avro)$)([^./"*,=]+)$/;

/** @param {PageProps} props */
export function PairsPage({ caller }) {
  const about = "Two tables, and the options that all their checks share.";
  const page = (/** @type {Desk} */ desk) => {
    const { pairs } = desk.objects;
    if (pairs.length === 0) {
      const advice = html`<a href="${HOME}/row-level">Run a comparison</a>, then choose “Save as pair” on its result.`;
      return html`<section class="card"><${Empty} title="There is no pair yet">${desk.isAdmin ? advice : "An admin can add one."}<//></section>`;
    }
    const counts = OVERVIEW_STATES.map(([status, column]) => [
      column,
      pairs.filter((pair) => standing(pair) === status).length,
    ]);
    const list = (/** @type {SavedPair[]} */ some) =>
      html`<ul class="entries">${some.map((pair) => html`<${Pair} key=${pair.name} pair=${pair} desk=${desk} />`)}</ul>`;
    return html`
      <${Card} title="Overview" hint="By the last run that compared each pair's rows under its own options. One that has had none, or is disabled, counts as skipped.">
        <${OverviewTiles} label="Total pairs" overview=${{ total: pairs.length, ...Object.fromEntries(counts) }} />
      <//>
      <${Card} title="Saved pairs"><${Paged} items=${pairs} size=${PAGE_PAIRS}>${list}<//><//>
    `;
  };
  return html`<${ObjectsPage} title="Pairs" about=${about} caller=${caller} adding=${["Add a pair", PairDialog]}>${page}<//>`;
}

/** @param {SavedPair} pair */
function standing({ enabled, last_run: run }) {
  return enabled && run ? run.status : "skipped";
}

/** @param {{pair: SavedPair, desk: Desk}} props */
function Pair({ pair, desk: { isAdmin, open, act } }) {
  const { name, enabled, last_run: run } = pair;
  const [tests, setTests] = useState(0);
  const verb = enabled ? "Disable" : "Enable";
  const actions = [
    enabled && ["Run now", () => act(() => startRun("row-level", { pair: name }))],
    ["Open", () => go(`${HOME}/row-level${queryString({ pair: name })}`)],
    enabled && ["Test", () => setTests(tests + 1)],
    isAdmin && ["Edit", () => open(PairDialog, { pair })],
    isAdmin && [verb, () => act(() => saveAll([`ALTER PAIR ${identifier(name)} ${verb.toUpperCase()}`]))],
    isAdmin && ["Drop", () => open(DropDialog, { kind: "pair", name })],
  ];
  const label = enabled ? (run ? undefined : "Not run yet") : "Disabled";
  const found = run?.status === "fail" && run.differences !== null && `${counted(run.differences, "difference")}, `;
  const state = html`
    <${Badge} state=${standing(pair)} label=${label} />
    ${run && html`<p class="note">${found}<a href="${HOME}/runs/${run.run_id}"><${Time} at=${run.started_at} /></a></p>`}
    ${run?.status === "error" && html`<p class="note clamped">${run.summary}</p>`}
  `;
  return html`<${Entry} name=${name} state=${state} actions=${actions}>
    ${pair.description && html`<p>${pair.description}</p>`}
    <p class="name muted clamped">${pair.source_table} → ${pair.target_table}</p>
    <${OptionChips} options=${pair.options} />
    ${enabled && html`<${Validation} pair=${pair} tests=${tests} />`}
  <//>`;
}

/**
 * What is wrong with a pair, from metadata alone. That nothing is wrong is said only when a test was asked for.
 * @param {{pair: SavedPair, tests: number}} props
 */
function Validation({ pair, tests }) {
  const { value, error, isLoading } = useLoad((signal) => validate(pair, signal), [JSON.stringify(pair), tests]);
  if (isLoading) return tests > 0 && html`<p class="note">Testing…</p>`;
  const { validation, message } = value ?? { validation: "error", message: error?.message };
  if (validation === "ok")
    return tests > 0 && html`<p class="note" role="status">Its tables, columns and options are valid.</p>`;
  return html`<p class="note" role="status"><${Badge} state="error" label=${validation === "warning" ? "Warning" : "Invalid"} /> ${message}</p>`;
}

/**
 * `reconcile_pairs` knows the tables of sources. Of a view or a file, it can only be told whether its columns pair up.
 * @param {SavedPair} pair
 * @param {AbortSignal} signal
 * @returns {Promise<SqlRow>}
 */
async function validate(pair, signal) {
  // No check opens its accept list until it compares rows, and a view may have been dropped since.
  for (const list of (pair.options.accept ?? []).filter((name) => /^\w+$/.test(name))) {
    await sql(selectFrom("reconcile_schema", [list, list], {}), signal).catch((error) => {
      throw Object.assign(error, { message: `its accept list cannot be read: ${error.message}` });
    });
  }
  const [source, target] = [pair.source_table, pair.target_table].map((side) => PLAIN_TABLE.exec(side));
  if (source && target) {
    const options = { tables: [source[2]], table_mapping: [`${source[2]} = ${target[2]}`] };
    const rows = await sql(selectFrom("reconcile_pairs", [source[1], target[1]], options), signal);
    const found = rows.find((row) => row.pair === pair.name && row.validation !== null);
    if (found) return found;
  }
  const rows = await sql(selectFrom("reconcile_schema", [], { pair: pair.name }), signal);
  const faults = rows.filter((row) => row.status !== "pass").map((row) => row.summary);
  return { validation: faults.length > 0 ? "warning" : "ok", message: faults.join("\n") };
}
