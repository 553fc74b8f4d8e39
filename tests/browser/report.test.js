// The pages that `concord diff --format html` wrote into a folder.

import { card, expectFigures, expectMarkupAsText, inspect, origin, page, see, step, verdict } from "./harness.js";

step("markup and formulas are text", async () => {
  await page.goto(`${origin}/markup.html`);
  await expectMarkupAsText();
  await inspect("report");
});

step("equal tables", async () => {
  await page.goto(`${origin}/products.html`);
  await verdict("The tables match");
  await expectFigures({ "Source rows": "2" });
});

step("whole databases", async () => {
  await page.goto(`${origin}/all.html`);
  await see("1 of 2 tables is consistent.");
  await see("the 100 missing rows", card("Findings"));
});
