// The page of `concord diff --format html`: one result, from the data that the page holds, above its record.

import { fill, h } from "../dom.js";
import { result } from "../result.js";

/** @type {{run: Run, csv: string, version: string}} */
const { run, csv, version } = JSON.parse(document.getElementById("data")?.textContent ?? "");
const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
const download = h("a", { class: "button", href, download: "differences.csv" }, "Download CSV");
const footer = h("footer", { class: "muted" }, `Written by Concord ${version}.`);

fill(document.body, h("main", null, result(run, { download }), document.getElementById("record"), footer));
