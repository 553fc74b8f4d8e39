// Signs differences off into an accept list: a saved view, or a CSV file.
//
// Invariant: a row of the list is bound to its tables and its values, so it excuses no other difference. Only where
// some of those values are masked, and the user has agreed, is it bound by its key alone.

import { ApiError, sql, startRun } from "../client/api.js";
import { identifier, literal } from "../client/sql.js";
import { callsOf } from "../result/scope.js";
import { Dialog, FormDialog } from "../ui/dialog.js";
import { TextField } from "../ui/fields.js";
import { counted } from "../ui/format.js";
import { useLoad } from "../ui/loading.js";
import { members } from "../ui/value.js";
import { html, useState } from "../ui/view.js";
import { Button, Problem } from "../ui/widgets.js";
import { runAgain } from "./again.js";

/** The columns that `accept` reads. */
const BINDING = /** @type {const} */ ([
  "kind",
  "row_key",
  "column_name",
  "source_value",
  "target_value",
  "source_table",
  "target_table",
  "row_values",
]);
const COLUMNS = [...BINDING, "reason", "signed_by", "signed_at"];
/** A list is read back in one reply, which holds this many rows. */
const MAX_LIST_ROWS = 10_000;
const MASK = "***";
const TYPING_PAUSE_MS = 150;

/** @typedef {{run: Run, differences: Difference[], caller: Caller, onClose: () => void}} SignOffProps */

/** @param {SignOffProps} props */
export function SignOff({ run, differences, ...props }) {
  const [isAgreed, setAgreed] = useState(false);
  const hasMasks = run.results.flatMap(callsOf).some((options) => options.mask_columns);
  const open = hasMasks ? differences.filter((difference) => !isMasked(difference)) : differences;
  const isByKey = (/** @type {Difference} */ difference) => hasMasks && holdsMask(difference.row_values);
  const leftOut = differences.length - open.length;
  const byKey = open.filter(isByKey).length;
  if (isAgreed || leftOut + byKey === 0) {
    const bound = open.map((difference) => (isByKey(difference) ? { ...difference, row_values: null } : difference));
    return html`<${Signing} run=${run} differences=${bound} ...${props} />`;
  }
  return html`<${Dialog} title="Sign off ${counted(differences.length, "difference")}" onClose=${props.onClose}>
    <div class="notice" role="alert">
      <p>A masked value cannot be signed off, since the list must hold the true one.</p>
      ${leftOut > 0 && html`<p>That leaves out ${counted(leftOut, "difference")} in a masked column or with a masked key.</p>`}
      ${
        byKey > 0 &&
        html`<p>${counted(byKey, "missing or extra row")} can be signed off by key alone. Such a row is excused whatever its values become.</p>`
      }
    </div>
    <div class="actions end">
      <${Button} onClick=${props.onClose}>Close<//>
      ${open.length > 0 && html`<${Button} class="primary" onClick=${() => setAgreed(true)}>Go on with ${counted(open.length, "difference")}<//>`}
    </div>
  <//>`;
}

/** @param {SignOffProps} props */
function Signing({ run, differences, caller, onClose }) {
  const [reason, setReason] = useState("");
  const [signedAt] = useState(() => new Date().toISOString());
  const only = run.results.find((row) => row.source_table);
  const rows = differences.map((difference) => {
    const row = { source_table: only?.source_table, target_table: only?.target_table, ...difference };
    const binding = BINDING.map((name) => [name, row[name] ?? null]);
    return Object.fromEntries([
      ...binding,
      ["reason", reason || null],
      ["signed_by", caller.user],
      ["signed_at", signedAt],
    ]);
  });
  const title = `Sign off ${counted(differences.length, "difference")}`;
  const close = html`<${Button} onClick=${onClose}>Close<//>`;
  const byKey = differences.filter((difference) => !isBound(difference)).length;
  const fields = html`
    <p>
      Each is excused for as long as its values stay as they are${byKey > 0 && `, but for ${counted(byKey, "row")} signed off by key alone`}.
      ${" "}Any other difference still fails.
    </p>
    <${TextField} label="Reason" help="It is kept in the list, with your name and the time." value=${reason} onValue=${setReason} />
  `;
  const download = html`<${Button} onClick=${() => downloadList(rows)}>Download the list<//>`;
  if (caller.role === "admin") {
    return html`<${SaveList} run=${run} title=${title} rows=${rows} buttons=${download} onClose=${onClose}>${fields}<//>`;
  }
  return html`<${Dialog} title=${title} onClose=${onClose}>
    ${fields}
    <p class="muted">Only an admin can save a list on the server. The file serves as one for the option <code>accept</code>.</p>
    <div class="actions end">${download}${close}</div>
  <//>`;
}

/** @param {{run: Run, title: string, rows: SqlRow[], buttons: View, onClose: () => void, children: View}} props */
function SaveList({ run, title, rows, buttons, onClose, children }) {
  const tables = new Set(rows.map((row) => row.source_table ?? ""));
  const [table] = tables;
  const calls = run.results.filter((row) => tables.has(String(row.source_table))).flatMap(callsOf);
  const inForce = [...new Set(calls.flatMap((options) => (options.accept ? String(options.accept) : [])))];
  const ofTable = tables.size === 1 ? table.split(/[./]/).findLast((part) => !/^(csv|parquet|jsonl)$/.test(part)) : "";
  const proposed = `accepted_${ofTable || "differences"}`.toLowerCase().replace(/\W+/g, "_");
  const [name, setName] = useState(inForce.find((list) => /^[a-z_][a-z0-9_]*$/.test(list)) ?? proposed);
  const held = useLoad((signal) => readList(name, signal), [name], { delay: TYPING_PAUSE_MS });

  const isWatched = run.monitor !== null && inForce.includes(name);
  const save = async () => {
    // Someone may have added to it since it was shown.
    await sql(statementFor(name, await readList(name), rows));
    if (isWatched) await startRun(`monitors/${encodeURIComponent(run.monitor ?? "")}/runs`);
    else await runAgain(run, table, () => ({ accept: name }));
  };
  const replaced = inForce.filter((list) => list !== name);
  const size = held.value?.length ?? 0;
  const help =
    size > 0 ? `It holds ${counted(size, "difference")}, which will stay.` : "A new view, which every user can read.";
  return html`<${FormDialog} title=${title} action="Sign off and run again" class="wide" buttons=${buttons}
    statements=${held.value ? [statementFor(name, held.value, rows)] : []} onSubmit=${save} onClose=${onClose}>
    ${children}
    <${TextField} label="Accept list" class="name" help=${held.value && help} value=${name} onValue=${setName}
      required pattern="[a-z_][a-z0-9_]*" title="Small letters, digits and _" />
    <${Problem} error=${held.error} />
    ${
      replaced.length > 0 &&
      html`<p class="notice">It takes the place of ${replaced.join(", ")} in the new run, so what that excuses will show again.</p>`
    }
    ${
      (run.monitor !== null || run.request?.pair) &&
      !inForce.includes(name) &&
      html`<p class="notice">
      The ${run.monitor === null ? "pair" : "monitor"} stays as it is. For it to use the list, give it <code>accept => ${literal(name)}</code>.
    </p>`
    }
  <//>`;
}

/**
 * Whether a difference has the values that bind a sign-off. The rows of a monitor's own query may lack them.
 * @param {Difference} difference
 */
export function isBound({ kind, row_key: key, column_name: column, row_values: row }) {
  return Boolean(kind && key && (row || column));
}

/** @param {Difference} difference */
function isMasked({ row_key: key, source_value: source, target_value: target }) {
  return source === MASK || target === MASK || holdsMask(key);
}

/** @param {string | null | undefined} json A key, or a whole row. */
function holdsMask(json) {
  return json === MASK || members(json ?? "{}").some(([, value]) => value === MASK);
}

/**
 * The rows of a list that was signed off here. None if there is no view of that name.
 * @param {string} name
 * @param {AbortSignal} [signal]
 */
async function readList(name, signal) {
  const [view] = await sql(`SELECT definition FROM concord.views WHERE name = ${literal(name)}`, signal);
  if (!view) return [];
  const rows = /\bVALUES\b/.test(view.definition ?? "") ? await sql(`SELECT * FROM ${identifier(name)}`, signal) : [];
  if (Object.keys(rows[0] ?? {}).join() !== COLUMNS.join()) {
    throw new ApiError({
      message: `view "${name}" is not a list that was signed off here`,
      hint: "Choose another name.",
    });
  }
  if (rows.length >= MAX_LIST_ROWS) {
    throw new ApiError({
      message: `accept list "${name}" is full`,
      hint: "Keep a list of this size in a table or a file.",
    });
  }
  return rows;
}

/**
 * The statement that saves a list with some rows added.
 * @param {string} name
 * @param {SqlRow[]} held
 * @param {SqlRow[]} added
 */
function statementFor(name, held, added) {
  const cell = (/** @type {string | null} */ text) => (text === null ? "NULL" : literal(text));
  const lines = [...held, ...added].map((row) => `  (${COLUMNS.map((column) => cell(row[column])).join(", ")})`);
  const typed = COLUMNS.map((column) => `${column}::text AS ${column}`).join(", ");
  const values = `(VALUES\n${lines.join(",\n")}\n) AS list (${COLUMNS.join(", ")})`;
  return `CREATE OR REPLACE VIEW ${identifier(name)} AS\nSELECT ${typed}\nFROM ${values}`;
}

/**
 * Saves a list as CSV, in which NULL is an empty field. It is for `accept`, so no value is changed for a spreadsheet.
 * @param {SqlRow[]} rows
 */
function downloadList(rows) {
  const field = (/** @type {string | null} */ text) => (text === null ? "" : `"${text.replaceAll('"', '""')}"`);
  const lines = [COLUMNS, ...rows.map((row) => COLUMNS.map((column) => field(row[column])))];
  const file = new Blob(
    lines.map((line) => `${line.join()}\r\n`),
    { type: "text/csv" },
  );
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(file),
    download: "accepted.csv",
  });
  link.click();
  URL.revokeObjectURL(link.href);
}
