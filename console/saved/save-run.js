// The buttons on a result that save its run as a pair or as a monitor.

import { saveMonitor, savePair } from "../save.js";
import { html } from "../ui/view.js";
import { Button } from "../ui/widgets.js";

/** @param {{run: Run}} props A run that has a request, and did not end in an error. */
export function SaveButtons({ run }) {
  const sides = [run.request?.source_fqn, run.request?.target_fqn];
  const isOnePair = run.mode !== "all" && sides.every((side) => typeof side === "string");
  return html`
    ${isOnePair && html`<${Button} onClick=${() => savePair(run)}>Save as pair<//>`}
    <${Button} onClick=${() => saveMonitor(run)}>Save as monitor<//>
  `;
}
