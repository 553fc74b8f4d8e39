// Goes through the console on the tables of shop.sql and dw.sql. A step starts where the last ended.

import {
  MARKUP_TABLE,
  box,
  card,
  download,
  expectAbsent,
  expectCount,
  expectFigures,
  expectMarkupAsText,
  expectValue,
  follow,
  inspect,
  loaded,
  markup,
  open,
  page,
  press,
  see,
  step,
  verdict,
} from "./harness.js";
import { choose, compare, keys, kind, openForm, option, post, rows, tab } from "./steps.js";

step("with nothing saved, each page says what to do", async () => {
  await open("");
  await inspect("start");
  for (const [name, advice] of [
    ["History", "Nothing has run yet"],
    ["Monitors", "There is no monitor yet"],
    ["Pairs", "There is no pair yet"],
  ]) {
    await tab(name);
    await see(advice);
    await expectValue(() => page.url(), new RegExp(`/${name.toLowerCase()}$`));
  }
  await inspect("empty");
});

step("row-level: the tables are chosen, and the run is started, by keyboard", async () => {
  await tab("Compare");
  await box("Source").focus();
  for (const [typed, name] of [
    ["shop ord", "shop.orders"],
    ["DW.ORD", "dw.orders"],
  ]) {
    await page.keyboard.insertText(typed);
    await option(name).waitFor();
    if (name === "dw.orders") await inspect("search");
    for (const key of ["ArrowDown", "Enter", "Tab", "Tab"]) await page.keyboard.press(key);
  }
  await see("Suggested: id (the primary key)");
  await see("customer 1", page.getByRole("table", { name: "Target rows" }));
  await inspect("form");
  await box("Target").press("Enter");
  await verdict("Differences found");
});

step("a result leads with the verdict, and leads on to the rows and the CSV", async () => {
  await see("100 rows missing, 1 extra and 5 changed");
  await expectFigures({ "Source rows": "3,000", Missing: "100", Extra: "1", Changed: "5" });
  await see("the 100 missing rows are the keys from 2,001 to 2,100", card("Findings"));
  await see(/94% of the differences sit in one range: id (199\d|200[01]) to 210\d/);
  await see("varchar(40)", card("Schema"));
  await inspect("row-level");

  await expectCount(rows().first().locator(".change"), 2);
  await card("Findings")
    .getByRole("button", { name: /Show rows: customer/ })
    .click();
  await expectCount(rows(), 3);
  await page.locator(".buckets [tabindex='0']").focus();
  await page.keyboard.press("ArrowDown");
  await see(/^id \d+ to \d+: no difference/, page.locator(".readout"));
  await page.locator(".buckets .extra").press("Enter");
  await expectValue(keys, ["3001"]);

  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await press("Copy: Source: shop.orders");
  await see("Copied");
  await expectValue(() => page.evaluate(() => navigator.clipboard.readText()), /^SELECT .*orders/s);
  await see(/reconcile_content\(\s*'shop.orders',\s+'dw.orders'/, card("The SQL of this run"));
  await expectValue(async () => (await download("Download CSV")).trimEnd().split("\r\n").length, 1 + 107);
  await expectValue(() => download("Download report"), /^<!doctype html>/);
});

step(
  "a filter is previewed, and a window and a threshold are applied",
  async () => {
    await post("/sql", { sql: "CREATE PAIR orders FROM shop.orders TO dw.orders" });
    await tab("Pairs");
    await press("Run now: orders");
    await follow("Edit");
    await card("Columns").waitFor();
    await loaded();
    await box("Filter").fill("nothing > 1");
    await press("Preview");
    await see("nothing", page.getByRole("alert"));
    await box("Filter").fill("id > 1000");
    await press("Preview");
    await see("1001", page.getByRole("table", { name: "Source rows" }));
    await loaded();
    await page.locator("summary", { hasText: "Window" }).click();
    await box("Window column").fill("id");
    await box("Window to").fill("2010");
    await page.locator("summary", { hasText: "Threshold" }).click();
    await box("Threshold").fill("11");
    await inspect("options");
    await press("Run row-level diff");
    await verdict("Within the threshold");
    await see("filter: id > 1000", page.locator(".verdict"));
    await expectFigures({ "Source rows": "1,010", Missing: "10", Changed: "1" });
  },
  [400, 422],
);

step("column-level: columns are mapped and left out, and an index is the key", async () => {
  await compare("/column-level", "customers");
  await see("9007199254740993", page.getByRole("table", { name: "Source rows" }));
  await page.getByLabel("A unique index").check();
  await box("Target column for name").selectOption("full_name");
  await box("Compare fax").uncheck();
  await page.getByText("Map an expression").click();
  await box("Expression in the source's SQL").fill("cents / 100.0");
  await box("Equals target column").selectOption("balance");
  await press("Map");
  await see("cents / 100.0", page.getByRole("table", { name: "Columns" }));
  await inspect("mapping");
  await press("Run column-level diff");
  await verdict(/^Pass shop/);
  await see("All 4 columns match.");
  await see("key_index => 'customers_by_email'");
  await inspect("match");

  await compare("/column-level", "orders");
  await box("Filter").fill("id < 100");
  await page.getByLabel("These columns").check();
  await box("Key column id").check();
  await box("Key column placed_on").check();
  await press("Run column-level diff");
  await see("Key: id, placed_on");
  await see("3 fail", card("Column hashes"));
  await press("amount", card("Differences by column"));
  await expectCount(rows(), 2);
  await inspect("column-level");
  await expectValue(() => download("Download CSV"), /,note,,"",null_vs_empty,/);
});

step("deep: a table full of markup and formulas is text", async () => {
  await compare("/deep", MARKUP_TABLE);
  await see("<script>alert(2)</script>", card("Rows"));
  await expectAbsent(markup(), { beside: page.getByRole("table", { name: "Target rows" }) });
  await press("Run deep diff");
  await expectMarkupAsText();
  await card("Column statistics").waitFor();
  await inspect("markup");
});

step("deep: of 10,000 differences, only a page is drawn", async () => {
  await compare("/deep", "events");
  await press("Run deep diff");
  await see("Only 10,000 differences are listed");
  await expectFigures({ Changed: "10,500" });
  await expectCount(rows(), 25);
  await press("Last", card("Differing rows"));
  await see("9,976–10,000 of 10,000");
  await box("Search keys and values").fill("7777");
  await expectValue(keys, ["7776", "7777"]);
});

step("metric, schema, profile, rule and whole-schema checks have forms", async () => {
  await compare("/checks", "orders");
  await box("Metric").selectOption("sum");
  await box("Column").fill("amount");
  await box("Group by").fill("note");
  await inspect("metric-form");
  await press("Run metric check");
  await see("564375", card("Checks"));
  await expectCount(card("Checks").locator("td:nth-child(2) :is(.null, .blank)"), 2);
  await inspect("metric");
  for (const [name, shown] of [
    ["Schema", "Every column has a partner of a matching type."],
    ["Profile", "24 of 35 checks failed."],
    ["Rules", "amount >= amount"],
  ]) {
    await tab("Compare");
    await kind(name);
    await verdict(`${name} check`);
    if (name === "Rules") {
      await box("Source column").selectOption("amount");
      await box("Must be").selectOption(">=");
      await box("Target column").selectOption("amount");
      await press("Add the rule");
      await inspect("rules-form");
    }
    await press(`Run ${name.toLowerCase()} check`);
    await page.locator(".verdict").waitFor();
    await see(shown);
    await inspect(name.toLowerCase());
  }
  await openForm("/checks/all");
  await choose({ Source: "shop", Target: "dw" });
  await box("Ignore tables").fill("slow, events");
  await press("Run all tables");
  await see("1 of 6 tables passed.");
  await inspect("all");
});

step("a slow run shows its progress, and is canceled", async () => {
  await compare("/row-level", "slow");
  await press("Run row-level diff");
  await page.getByRole("progressbar").waitFor();
  await inspect("running");
  await press("Cancel");
  await verdict("Could not tell");
  await see("the run was canceled");
  await inspect("canceled");
});

step("the history is searched, and holds on a phone and in the dark", async () => {
  await tab("History");
  await see("Column-level diff", card("Runs").locator("tbody"));
  await inspect("history");
  await box("Search tables").fill("slow");
  // Its own run, and that of all tables, which left it out.
  await card("Runs").locator("tbody tr:nth-child(2):last-child").waitFor();
  await page.reload();
  await see("shop.slow → dw.slow", card("Runs").locator("tbody tr:nth-last-child(2):first-child"));
  await page.emulateMedia({ colorScheme: "dark" });
  await page.setViewportSize({ width: 420, height: 800 });
  await open("/runs/1");
  await verdict("Differences found");
  await inspect("phone");
});

step(
  "a run that does not exist",
  async () => {
    await open("/runs/999");
    await see("Run 999 does not exist", page.getByRole("alert"));
  },
  [404],
);
