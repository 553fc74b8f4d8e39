// The buttons on a result that save its run as a pair or as a monitor.

import { HOME } from "../client/address.js";
import { MEASURE } from "../client/sql.js";
import { isDiff } from "../compare/modes.js";
import { only } from "../compare/options.js";
import { useAction } from "../ui/action.js";
import { html, useState } from "../ui/view.js";
import { Button, Problem } from "../ui/widgets.js";
import { goWithNews, readObjects } from "./desk.js";
import { MonitorDialog } from "./monitor-form.js";
import { PairDialog } from "./pair-form.js";
import { freeName } from "./statements.js";

/** The most that `keep_differences` takes. */
const MAX_KEPT = 10_000;

/** @param {{run: Run}} props A run that has a request, and did not end in an error. */
export function SaveButtons({ run }) {
  const [dialog, setDialog] = useState(/** @type {View} */ (null));
  const open = useAction(async (/** @type {"pairs" | "monitors"} */ kind) => {
    const objects = await readObjects();
    const name = freeName(nameFor(run), objects[kind]);
    const onSaved = (/** @type {string[]} */ news) => goWithNews(`${HOME}/${kind}`, news);
    const props = { objects, onSaved, onClose: () => setDialog(null) };
    setDialog(
      kind === "pairs"
        ? html`<${PairDialog} first=${{ name, ...asPair(run) }} ...${props} />`
        : html`<${MonitorDialog} first=${{ name, ...asMonitor(run) }} warning=${warningFor(run)} ...${props} />`,
    );
  });
  const sides = [run.request?.source_fqn, run.request?.target_fqn];
  const isOnePair = run.mode !== "all" && sides.every((side) => typeof side === "string");
  return html`
    ${isOnePair && html`<${Button} onClick=${() => open.run("pairs")}>Save as pair<//>`}
    <${Button} onClick=${() => open.run("monitors")}>Save as monitor<//>
    <${Problem} error=${open.error} />
    ${dialog}
  `;
}

/** @param {Run} run */
function nameFor({ request }) {
  const lastStep = String(request?.pair ?? request?.source_fqn).split(/[./]/);
  const table = lastStep.findLast((step) => !/^(csv|tsv|parquet|jsonl?|gz|xlsx|avro|\*?)$/.test(step)) ?? "";
  return table.toLowerCase().replace(/\W+/g, "_").slice(0, 60);
}

/** @param {Run} run */
function asPair({ request, mode }) {
  const { source_fqn: source, target_fqn: target, primary_keys: key, ...others } = request ?? {};
  // A threshold on a sum must not become one on rows.
  const options = only(others, (name) => name !== "max_diffs" && (isDiff(mode) || !MEASURE.includes(name)));
  return { source, target, options: key ? { key, ...options } : options };
}

/** @param {Run} run */
function asMonitor({ request, sql }) {
  const checks = sql.map((query) => ({ name: /reconcile_(\w+)/.exec(query)?.[1] ?? "check", query }));
  const kept = request?.max_diffs;
  return { checks, options: kept === undefined ? {} : { keep_differences: String(Math.min(Number(kept), MAX_KEPT)) } };
}

/** @param {Run} run */
function warningFor({ request }) {
  const isPinned = ["window_from", "window_to"].some((option) => option in (request ?? {}));
  return isPinned ? "This run gives an end of its window, which would not move from run to run." : undefined;
}
