// The form that starts a run.

import { HOME, queryString } from "../client/address.js";
import { sql, startRun } from "../client/api.js";
import { itemsOf, sideOf } from "../client/sql.js";
import { useAction } from "../ui/action.js";
import { modeName } from "../ui/format.js";
import { Loaded, useLoad } from "../ui/loading.js";
import { html, useLayoutEffect, useState } from "../ui/view.js";
import { Button, Card, Empty, PageTitle, Problem } from "../ui/widgets.js";
import { ColumnsCard, RulesEditor } from "./columns.js";
import { keepDraft, openDraft, swapped } from "./draft.js";
import { KeyCard } from "./key.js";
import { MODES, formAddress, routeFor, takesSchemas } from "./modes.js";
import { OptionField, OptionGroups, only, optionSchemas, takes, withOptions } from "./options.js";
import { Picker, searchSources, searchTables } from "./picker.js";
import { FILTERS, RowsCard } from "./preview.js";
import { fileOptions, readShape } from "./shape.js";

const OFFERED_PAIRS = 8;
const TYPING_PAUSE_MS = 150;
/** The options whose fields offer the source's columns. */
const NAMING_A_COLUMN = ["column_name", "group_by"];

/** @param {PageProps} props */
export function ComparePage({ path, caller }) {
  const mode = path[0] === "checks" ? (path[1] ?? "metric") : path[0];
  const start = useLoad(async (signal) => {
    const [draft, schemas, pairs, sources] = await Promise.all([
      openDraft(mode, signal),
      optionSchemas(signal),
      sql(`SELECT name FROM concord.pairs LIMIT ${OFFERED_PAIRS}`, signal),
      sql("SELECT name FROM concord.sources LIMIT 1", signal),
    ]);
    return { draft, schemas, pairs: pairs.map((pair) => pair.name), hasSources: sources.length > 0 };
  }, []);
  if (!Object.hasOwn(MODES, mode)) return html`<${Empty} title="There is no check “${mode}”" />`;
  const link = (/** @type {string} */ name) =>
    html`<a href=${formAddress(name)} aria-current=${name === mode ? "page" : undefined}>${MODES[name].label}</a>`;
  const form = (/** @type {NonNullable<typeof start.value>} */ { draft, schemas, pairs, hasSources }) => html`
    ${!hasSources && html`<${NoSources} isAdmin=${caller.role === "admin"} />`}
    <${Form} mode=${mode} first=${draft} schemas=${schemas} pairs=${pairs} />
  `;
  return html`
    <nav class="segments" aria-label="Kinds of run">${Object.keys(MODES).map(link)}</nav>
    <${PageTitle} title=${modeName(mode)} about=${MODES[mode].about} />
    <${Loaded} load=${start}>${form}<//>
  `;
}

/** @param {{mode: string, first: Draft, schemas: OptionSchemas, pairs: string[]}} props */
function Form({ mode, first, schemas, pairs }) {
  const [draft, setDraft] = useState(first);
  useLayoutEffect(() => keepDraft(mode, draft), [draft]);
  const change = (/** @type {Partial<Draft>} */ changes) => setDraft((last) => ({ ...last, ...changes }));
  const optionProps = {
    schemas,
    options: draft.options,
    onChange: (/** @type {Options} */ options) => change({ options }),
  };
  const run = useAction(() => startRun(routeFor(mode), requestFor(draft, mode, schemas)));

  const isOfSchemas = takesSchemas(mode);
  const side = (/** @type {"source" | "target"} */ name, /** @type {string} */ label) =>
    html`<${Picker} label=${label} placeholder="Search for a ${isOfSchemas ? "source or schema" : "table"}"
      search=${isOfSchemas ? searchSources : searchTables} value=${draft[name]}
      onValue=${(/** @type {string} */ chosen) => change({ [name]: chosen })} />`;
  const offer = (/** @type {string} */ pair) =>
    html`<a class="button small wraps" href=${location.pathname + queryString({ pair })}>${pair}</a>`;
  const saved = !isOfSchemas && pairs.length > 0 && html`<span class="muted">Saved pairs:</span>${pairs.map(offer)}`;
  const fromLink = html`<div class="notice spread">
    <div>
      <p>A link filled in this form. Its names and filters are sent to your databases, so read them first.</p>
      ${draft.source && html`<p>Source: <code>${draft.source}</code></p>`}
      ${draft.target && html`<p>Target: <code>${draft.target}</code></p>`}
    </div>
    <${Button} class="small" onClick=${() => change({ isFromLink: false })}>Use this form<//>
  </div>`;
  const Details = isOfSchemas ? SchemaDetails : TableDetails;
  // A field in a closed group cannot show what is wrong with it.
  const reveal = (/** @type {{target: Element}} */ { target }) => target.closest("details")?.setAttribute("open", "");
  return html`<form class="stack" onSubmit=${run.run} onInvalidCapture=${reveal}>
    <${Card} title=${isOfSchemas ? "Schemas" : "Tables"} hint="The source is the original, and the target is its copy."
      actions=${saved}>
      <div class="sides">
        ${side("source", "Source")}
        <${Button} aria-label="Swap the sides" title="Swap the sides" onClick=${() => change(swapped(draft))}>⇄<//>
        ${side("target", "Target")}
      </div>
    <//>
    ${draft.isFromLink ? fromLink : html`<${Details} mode=${mode} draft=${draft} ...${optionProps} />`}
    <div class="run-bar ${draft.source || draft.target ? "" : "idle"}">
      <${Problem} error=${run.error} />
      <${OptionsInForce} mode=${mode} ...${optionProps} />
      <button class="button primary">${MODES[mode].action}</button>
    </div>
  </form>`;
}

/**
 * Whether an option of the draft goes into a run of this mode.
 * @param {OptionSchemas} schemas
 * @param {string} mode
 * @param {Options} options
 * @param {string} name
 */
function isUsed(schemas, mode, options, name) {
  if (name.endsWith("_sql") && options.metric !== "custom") return false;
  return takes(schemas, mode, name) && !(MODES[mode].isKeyless && /^(key|key_index|infer_key)$/.test(name));
}

/**
 * @param {Draft} draft
 * @param {string} mode
 * @param {OptionSchemas} schemas
 * @returns {Options}
 */
function requestFor({ source, target, options }, mode, schemas) {
  const all = options.key || options.key_index ? options : { infer_key: true, ...options };
  return {
    source_fqn: sideOf(source),
    target_fqn: sideOf(target),
    ...only(all, (name) => isUsed(schemas, mode, all, name)),
  };
}

/** @typedef {import("./options.js").OptionProps & {mode: string}} ModeProps */

/**
 * Every option that the draft holds, beside the button that runs it, so that none is in force unseen.
 * @param {ModeProps} props
 */
function OptionsInForce({ mode, schemas, options, onChange }) {
  const chip = (/** @type {string} */ name) => {
    const items = itemsOf(options[name]);
    const isListed = Array.isArray(options[name]) && !name.startsWith("key");
    return (isListed ? items : [items.join(", ")]).map((item) => {
      const remove = () => onChange(withOptions(options, { [name]: isListed ? items.filter((x) => x !== item) : "" }));
      return html`<li>
        <code>${name}: ${item}</code>
        ${!isUsed(schemas, mode, options, name) && html`<span class="muted">not used by this check</span>`}
        <button type="button" class="link" aria-label="Remove ${name}: ${item}" onClick=${remove}>✕</button>
      </li>`;
    });
  };
  const names = Object.keys(options);
  const list = html`<section class="in-force" aria-label="In force">
    <ul>
      ${names.map(chip)}
      ${names.length > 1 && html`<li><${Button} class="small" onClick=${() => onChange({})}>Remove all<//></li>`}
    </ul>
  </section>`;
  return names.length > 0 && list;
}

/** @param {ModeProps} props */
function SchemaDetails({ mode, schemas, options, onChange }) {
  const props = { schemas, options, onChange };
  const leading = MODES[mode].leading ?? [];
  return html`
    <${Card} title="What to check">
      <div class="fields">${leading.map((name) => html`<${OptionField} key=${name} name=${name} ...${props} />`)}</div>
    <//>
    <${Card} title="Options" class="options"><${OptionGroups} mode=${mode} placed=${leading} ...${props} /><//>
  `;
}

/** @param {ModeProps & {draft: Draft}} props */
function TableDetails({ mode, draft, ...props }) {
  const { source, target, options } = draft;
  const { leading = [], isKeyless } = MODES[mode];
  const inputs = [source, target, JSON.stringify(fileOptions(options))];
  const described = useLoad(async (signal) => (source && target ? readShape(draft, signal) : null), inputs, {
    delay: source && target ? TYPING_PAUSE_MS : 0,
  });
  if (!source && !target) {
    const advice = `You will then see their rows${isKeyless ? "" : ", a suggested key,"} and how their columns pair up.`;
    return html`<div class="card"><${Empty} title="Choose two tables">${advice}<//></div>`;
  }
  // If the tables cannot be described, the preview says why, and an option may be what mends it.
  const shape = described.value;
  const field = (/** @type {string} */ name) =>
    html`<${OptionField} key=${name} name=${name} ...${props}
      list=${NAMING_A_COLUMN.includes(name) ? "source-columns" : undefined} />`;
  const shown = leading.filter((name) => isUsed(props.schemas, mode, options, name));
  const lead =
    mode === "rules"
      ? shape && html`<${RulesEditor} key=${shape} shape=${shape} ...${props} />`
      : shown.length > 0 && html`<div class="fields">${shown.map(field)}</div>`;
  const placed = [...leading, ...FILTERS, "rules", "key", "key_index", "mapping"];
  return html`<div class="stack" aria-busy=${described.isLoading || undefined}>
    ${lead && html`<${Card} title="What to check">${lead}<//>`}
    <${RowsCard} source=${source} target=${target} ...${props} />
    ${shape && !isKeyless && html`<${KeyCard} shape=${shape} ...${props} />`}
    ${
      shape &&
      html`<${ColumnsCard} source=${source} target=${target} shape=${shape} hasKey=${!isKeyless}
        isKeyOnly=${mode === "keys"} ...${props} />`
    }
    <${Card} title="Options" class="options"><${OptionGroups} mode=${mode} placed=${placed} ...${props} /><//>
    <datalist id="source-columns">${shape?.sourceColumns.map((name) => html`<option value=${name} />`)}</datalist>
  </div>`;
}

/** @param {{isAdmin: boolean}} props */
function NoSources({ isAdmin }) {
  const advice = html`<a href="${HOME}/sources">Add a database</a> to compare its tables, or type the path of a file below.`;
  return html`<section class="card">
    <${Empty} title="There is no source yet">${isAdmin ? advice : "An admin can add one under Sources."}<//>
  </section>`;
}
