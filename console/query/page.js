// The SQL page: an editor, the tables to query, and the results.

import { call, get } from "../client/api.js";
import { recall, remember } from "../client/memory.js";
import { useAction } from "../ui/action.js";
import { Input } from "../ui/fields.js";
import { count } from "../ui/format.js";
import { useLeaveWarning } from "../ui/leaving.js";
import { Loaded, useLoad } from "../ui/loading.js";
import { html, useLayoutEffect, useRef, useState } from "../ui/view.js";
import { Button, Card, PageTitle, Problem } from "../ui/widgets.js";
import { tableName } from "./names.js";
import { Results } from "./results.js";

const LISTED_TABLES = 200;
/** Text like this may hold a secret, so the browser must not store it. */
const MAY_HOLD_SECRET = /:\/\/|password|secret|token|\b(source|channel)\b[^;]*\b(from|set)\b/i;

/** The editor's text, for as long as the console stays loaded. */
let lastText = "";

export function SqlPage() {
  const editor = useRef(/** @type {import("./editor.js").Editor | null} */ (null));
  const host = useRef(/** @type {HTMLElement | null} */ (null));
  const underWay = useRef(new AbortController());
  const [outcome, setOutcome] = useState(/** @type {View} */ (null));
  const [isUnstored, setUnstored] = useState(false);
  const library = useLoad(() => import("./editor.js"), []);
  const catalog = useLoad((signal) => get("/sql/catalog", {}, signal), []);
  useLeaveWarning(isUnstored);

  const running = useAction(async () => {
    const sql = editor.current?.script() ?? "";
    if (sql.trim() === "") return;
    const { signal } = (underWay.current = new AbortController());
    setOutcome(null);
    try {
      /** @type {ScriptResult} */
      const reply = await call("POST", "/sql/script", { body: { sql }, signal });
      setOutcome(html`<${Results} reply=${reply} />`);
      if (reply.results.some((result) => !result.is_query)) catalog.reload();
    } catch (error) {
      if (!signal.aborted) throw error;
      setOutcome(html`<p class="notice" role="status">Canceled. Any statement that had ended stands.</p>`);
    }
  });
  useLayoutEffect(() => {
    if (!library.value || !host.current) return undefined;
    const keep = (/** @type {string} */ text) => {
      const isSecret = MAY_HOLD_SECRET.test(text);
      lastText = text;
      remember("sql", isSecret ? "" : text);
      setUnstored(isSecret);
    };
    // Logging out forgets what is stored, and the text goes with it.
    const stored = recall("sql");
    keep(stored === null ? "" : stored || lastText);
    editor.current = library.value.createEditor(host.current, { text: lastText, onText: keep, onRun: running.run });
    return () => {
      underWay.current.abort();
      editor.current?.destroy();
    };
  }, [library.value]);
  useLayoutEffect(() => catalog.value && editor.current?.setCatalog(catalog.value), [library.value, catalog.value]);

  const cancel = html`<${Button} onClick=${() => underWay.current.abort()}>Cancel<//><span class="muted" role="status">Running…</span>`;
  const keys = html`<span class="muted keys">Ctrl+Enter runs the selection, or all of it. Ctrl+Space completes.</span>`;
  const choose = (/** @type {string} */ name) => editor.current?.append(`SELECT * FROM ${name} LIMIT 100;`);
  const tables = (/** @type {Catalog} */ value) => html`<${Tables} catalog=${value} onChoose=${choose} />`;
  return html`
    <${PageTitle} title="SQL" about="Queries across the sources, checks, and Concord's own statements. Each run is a session of its own." />
    <div class="workbench">
      <div class="stack">
        <section class="card stack" aria-label="Editor">
          <div class="editor" ref=${host} aria-busy=${library.isLoading || undefined}></div>
          <div class="actions">
            <${Button} class="primary" aria-disabled=${String(running.isBusy)} onClick=${running.run}>Run<//>
            ${running.isBusy ? cancel : keys}
          </div>
        </section>
        <${Problem} error=${running.error ?? library.error} />
        ${outcome}
      </div>
      <${Card} title="Tables"><${Loaded} load=${catalog}>${tables}<//><//>
    </div>
  `;
}

/** @param {{catalog: Catalog, onChoose: (name: string) => void}} props */
function Tables({ catalog, onChoose }) {
  const [search, setSearch] = useState("");
  const found = catalog.tables.filter((table) =>
    table.path.join(".").toLowerCase().includes(search.trim().toLowerCase()),
  );
  const item = (/** @type {Catalog["tables"][0]} */ table) => html`<li>
    <button type="button" class="link name" title=${table.columns.join(", ")} onClick=${() => onChoose(tableName(table))}>${table.path.join(".")}</button>
  </li>`;
  return html`
    <div><${Input} type="search" aria-label="Search tables" placeholder="Search" value=${search} onValue=${setSearch} /></div>
    ${catalog.problems.map(({ source, message }) => html`<p class="notice note">Could not list ${source}: ${message}</p>`)}
    <ul class="table-list">${found.slice(0, LISTED_TABLES).map(item)}</ul>
    ${found.length > LISTED_TABLES && html`<p class="note">And ${count(found.length - LISTED_TABLES)} more.</p>`}
    ${found.length === 0 && html`<p class="note">Nothing matches.</p>`}
  `;
}
