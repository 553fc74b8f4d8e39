// The pages that `concord diff --format html` wrote into a folder.

import {
  card,
  expectFigures,
  expectMarkupAsText,
  expectValue,
  inspect,
  origin,
  page,
  see,
  step,
  verdict,
} from "./harness.js";

step("markup and formulas are text", async () => {
  await page.goto(`${origin}/markup.html`);
  await expectMarkupAsText();
  await inspect("report");
});

step("equal tables", async () => {
  await page.goto(`${origin}/products.html`);
  await verdict("The tables match");
  await expectFigures({ "Source rows": "2" });
  await expectValue(
    async () => (await page.locator(".servers code").allTextContents()).map((place) => /^[\w.]+:\d+\/\w+$/.test(place)),
    [true, true],
  );
});

step("on a phone, each cell of the record has a line and its heading", async () => {
  await page.goto(`${origin}/products.html`);
  const viewport = page.viewportSize();
  await page.setViewportSize({ width: 360, height: 740 });
  const cells = page.locator("#record table").first().locator("td");
  const headings = (all) =>
    all.map(
      (cell) => cell.offsetWidth === cell.parentElement.offsetWidth && getComputedStyle(cell, "::before").content,
    );
  await expectValue(() => cells.evaluateAll(headings), ['"Status"', '"Started"', '"Ended"', '"Concord"']);
  await page.setViewportSize(viewport);
});

step("tables of which a column was left out are not said to match", async () => {
  await page.goto(`${origin}/ignored.html`);
  await verdict(/^Pass \w/);
  await see("ignore_columns: v");
});

step("a NUL can be seen", async () => {
  await page.goto(`${origin}/nul.html`);
  await see("U+0000", card("Differing rows"));
});

step("whole databases", async () => {
  await page.goto(`${origin}/all.html`);
  await see("1 of 2 tables passed.");
  await see("the 100 missing rows", card("Findings"));
});
