// The page of sources and views.

import { HOME } from "../client/address.js";
import { identifier } from "../client/sql.js";
import { Time } from "../ui/format.js";
import { useLoad } from "../ui/loading.js";
import { Badge } from "../ui/states.js";
import { html, useState } from "../ui/view.js";
import { Button, Card, Empty } from "../ui/widgets.js";
import { Entry, ObjectsPage, OptionChips } from "./desk.js";
import { DropDialog } from "./dialogs.js";
import { SOURCE_KINDS, SourceDialog, ViewDialog } from "./source-form.js";
import { perform } from "./statements.js";

/** How often each source is asked for its tables, while an admin has the page in view. */
const TEST_EVERY_MS = 30_000;

/** @param {PageProps} props */
export function SourcesPage({ caller }) {
  const about = "The databases and folders that Concord reads. It writes nothing to them.";
  const page = (/** @type {Desk} */ desk) =>
    desk.objects.sources.length > 0
      ? html`<${Sources} desk=${desk} /><${Views} desk=${desk} />`
      : html`<${Welcome} desk=${desk} />${desk.objects.views.length > 0 && html`<${Views} desk=${desk} />`}`;
  return html`<${ObjectsPage} title="Sources" about=${about} caller=${caller} adding=${["Add a source", SourceDialog]}>${page}<//>`;
}

/** @param {{desk: Desk}} props */
function Welcome({ desk }) {
  const offer = (/** @type {[string, {label: string}]} */ [kind, { label }]) =>
    html`<${Button} onClick=${() => desk.open(SourceDialog, { kind })}>${label}<//>`;
  const advice = desk.isAdmin
    ? html`<p>Connect the database that holds the original, and then its copy.</p>
        <div class="offers">${Object.entries(SOURCE_KINDS).map(offer)}</div>`
    : "An admin can add one.";
  return html`<section class="card"><${Empty} title="There is no source yet">${advice}<//></section>`;
}

/** @param {{desk: Desk}} props */
function Sources({ desk }) {
  const { sources } = desk.objects;
  const next = html`${sources.length === 1 && desk.isAdmin && "If the copy is elsewhere, add that too. "}<a href="${HOME}/row-level">Compare two tables</a> or <a href="${HOME}/checks/all">all of them</a>.`;
  return html`<${Card} title="Connected sources" hint=${next}>
    <ul class="entries">${sources.map((source) => html`<${Source} key=${source.name} source=${source} desk=${desk} />`)}</ul>
  <//>`;
}

/** @param {{source: SavedSource, desk: Desk}} props */
function Source({ source, desk: { objects, isAdmin, open } }) {
  const { name, engine, url, options } = source;
  const [tests, setTests] = useState(0);
  const monitors = objects.monitors.filter((monitor) => monitor.sources.includes(name.toLowerCase()));
  const readers = monitors.map((monitor) => monitor.name).join(", ");
  const warning = `Nothing in it is touched. ${readers && `These monitors read it, and will end in an error: ${readers}.`}`;
  const actions = [
    ["Test", () => setTests(tests + 1)],
    ["Edit", () => open(SourceDialog, { source })],
    ["Drop", () => open(DropDialog, { kind: "source", name, warning })],
  ];
  return html`<${Entry}
    name=${name}
    beside=${html`<span class="muted">${engine}</span>`}
    state=${isAdmin && html`<${Connection} source=${source} tests=${tests} />`}
    actions=${isAdmin ? actions : []}
  >
    <p class="name muted">${url}</p>
    <${OptionChips} options=${options} />
    ${readers && html`<p class="note">Monitors: ${readers}</p>`}
  <//>`;
}

/** @param {{source: SavedSource, tests: number}} props */
function Connection({ source, tests }) {
  const statement = `TEST SOURCE ${identifier(source.name)}`;
  const inputs = [JSON.stringify(source), tests];
  const { value, error, isLoading, loadedAt } = useLoad((signal) => perform(statement, signal), inputs, {
    every: TEST_EVERY_MS,
  });
  if (isLoading) return html`<${Badge} state="queued" label="Testing" />`;
  if (error) return html`<${Badge} state="error" label="Does not answer" /><p class="note">${error.message}</p>`;
  return html`<${Badge} state="pass" label="Answers" /><p class="note" title=${value?.join()}><${Time} at=${loadedAt} /></p>`;
}

/** @param {{desk: Desk}} props */
function Views({ desk: { objects, isAdmin, open } }) {
  const entry = (/** @type {SavedView} */ view) => {
    const actions = [
      ["Edit", () => open(ViewDialog, { view })],
      ["Drop", () => open(DropDialog, { kind: "view", name: view.name, warning: warningFor(view, objects) })],
    ];
    return html`<${Entry} key=${view.name} name=${view.name} actions=${isAdmin ? actions : []}>
      <p class="name muted clamped">${view.definition}</p>
    <//>`;
  };
  const add = isAdmin && html`<${Button} onClick=${() => open(ViewDialog)}>Add a view<//>`;
  return html`<${Card} title="Views" hint="Saved queries over the sources, each of which can be a side of a check." actions=${add}>
    ${objects.views.length > 0 && html`<ul class="entries">${objects.views.map(entry)}</ul>`}
  <//>`;
}

/**
 * Names the pairs that have a view as a side or as their accept list, and the monitors whose SQL has its name.
 * @param {SavedView} view
 * @param {Objects} objects
 */
function warningFor({ name }, { pairs, monitors }) {
  const readers = pairs.filter((pair) =>
    [pair.source_table, pair.target_table, ...(pair.options.accept ?? [])].includes(name),
  );
  const word = new RegExp(`(?<![\\w.])${name.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")}(?![\\w.])`, "i");
  const naming = monitors.filter(({ checks }) => checks.some(({ query }) => word.test(query)));
  const list = (/** @type {string} */ lead, /** @type {{name: string}[]} */ objects) =>
    objects.length > 0 ? [`${lead}: ${objects.map((object) => object.name).join(", ")}.`] : [];
  return [
    ...list("These pairs read it, and will end in an error", readers),
    ...list("These monitors name it, and may end in an error", naming),
  ].join(" ");
}
