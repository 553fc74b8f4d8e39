// The page of `concord diff --format html`: one result, from the data that the page holds, above its record.

import { Result } from "../result/result.js";
import { EVERY_ROW } from "../result/rows.js";
import { html, render, useState } from "../ui/view.js";

/** @type {{run: Run, csv: string}} */
const { run, csv } = JSON.parse(document.getElementById("data")?.textContent ?? "");
const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));

function Report() {
  const [filter, setFilter] = useState(EVERY_ROW);
  const onFilter = (/** @type {Partial<RowFilter>} */ changes) => setFilter({ ...filter, ...changes });
  const name = run.truncated ? "differences-incomplete.csv" : "differences.csv";
  const download = html`<a class="button" href=${href} download=${name}>Download CSV</a>`;
  return html`<${Result} run=${run} filter=${filter} onFilter=${onFilter} download=${download} />`;
}

const place = /** @type {HTMLElement} */ (document.getElementById("result"));
place.replaceChildren();
render(html`<${Report} />`, place);
