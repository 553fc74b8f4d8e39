// Results on old.sql and new.sql, and the history of history.sql. A step starts where the last ended.

import { readFile } from "node:fs/promises";

import {
  box,
  card,
  download,
  expectAbsent,
  expectCount,
  expectFigures,
  expectValue,
  follow,
  inspect,
  open,
  page,
  press,
  see,
  step,
  verdict,
} from "./harness.js";
import { choose, keys, openForm, openRun, post, rows, tab, untilNextResult } from "./steps.js";

const sides = (table) => ({ source_fqn: `old.${table}`, target_fqn: `new.${table}` });
const head = () => page.locator(".verdict");
const listed = () => card("Runs").locator("tbody td:first-child").allInnerTexts();
const runs = (from, to) => Array.from({ length: from - to + 1 }, (_, at) => `Run ${from - at}`);
const ELEVEN = Array.from({ length: 11 }, (_, at) => String(10490 + at));

step("a chart takes in every run of its range, and each table has a trend", async () => {
  await open("/history?monitor=watch");
  await see("Differences in 360 runs");
  const worst = card("watch").locator("a:has(.mark.fail) title");
  await expectValue(
    async () => (await worst.allTextContents()).some((title) => /Run 112,.* 12 differences/.test(title)),
    true,
  );
  const line = (name) => card("Trend of each table").getByRole("row", { name }).locator("td");
  await expectValue(async () => (await line("a.orders").allInnerTexts()).slice(2, 5), ["12", "0", "359"]);
  await expectValue(async () => (await line("Check rows").allInnerTexts()).slice(2, 5), ["0", "1", "1"]);
  await inspect("trends");
  await box("Time").selectOption("day");
  await see(/Differences in 17[123] runs/);
  await expectValue(async () => (await line("a.orders").allInnerTexts())[2], "0");
});

step("a search finds a table's own failures, and its state outlasts the Back button", async () => {
  await open("/history");
  await box("Search tables").fill("orders");
  await box("Status").selectOption("fail");
  await expectValue(listed, runs(112, 101));
  await box("Status").selectOption("error");
  await expectValue(listed, ["Run 300"]);
  await box("Time").selectOption("dates");
  await box("Last day").fill("2001-01-01");
  await see("No run matches");
  await press("Clear the filters");
  await box("Search tables").fill("items");
  await expectValue(listed, runs(360, 311));
  await press("Older runs");
  await follow("Run 300");
  await verdict("Error: could not tell");
  await see("The latest is run 360");
  await page.goBack();
  await expectValue(listed, runs(310, 261));
  await expectValue(() => box("Search tables").inputValue(), "items");
});

step(
  "History updates by itself, with each verdict's scope, and says when it cannot",
  async () => {
    await tab("History");
    await expectValue(async () => (await listed())[0], "Run 360");
    await post("/reconciliation/row-level", { ...sides("notes"), filter: "id > 100", min_rows: 0 });
    await see("filter: id > 100", card("Runs").getByRole("row", { name: "Run 361" }));
    await page.route("**/reconciliation/runs*", (route) =>
      route.fulfill({ status: 502, json: { error: { code: "08006", message: "no route" } } }),
    );
    await see("may no longer be true", card("Runs").getByRole("alert"));
    await page.unrouteAll();
    await press("Try again");
    await expectAbsent(page.getByRole("alert"), { beside: card("Runs").getByRole("table") });
  },
  [502],
);

step("a page whose server has gone silent says that it is out of date", async () => {
  await page.route("**/reconciliation/runs*", () => {});
  await see("There has been no answer", card("Runs").getByRole("alert"));
  await expectCount(card("Runs").locator(".stale table"), 1);
  await page.unrouteAll();
});

step("the picker says that a source is down", async () => {
  await openForm("");
  await box("Source").fill("gone.");
  await see("Source gone cannot be listed", page.getByRole("alert"));
});

step("a key is inferred, and a finding has its segment and its net difference", async () => {
  await choose({ Source: "old.payments", Target: "new.payments" });
  await see("Infer one", card("Key"));
  await press("Run row-level diff");
  await see("Key: reference (inferred)");
  await expectFigures({ Equal: "360", Changed: "40" });
  await see("All where country = 'FR'", card("Findings"));
  await see("target less source: +1000", card("Findings"));
});

step("a long value opens in full", async () => {
  await openRun("row-level", { ...sides("notes"), ignore_case: "title" });
  await press("Show all 500 characters", rows().locator(".source"));
  await expectValue(() => page.getByRole("dialog").locator("pre").innerText(), `Start ${"x".repeat(490)} end`);
  await page.keyboard.press("Escape");
});

step("a hint is added to the options in force", async () => {
  await untilNextResult(() => press("Apply and run again: ignore_case => ['author']"));
  await see("ignore_case: title, author", head());
  await expectValue(keys, ["3", "4"]);
});

step("ticked differences are signed off, and the list grows", async () => {
  await box('Tick {"id":4}').check();
  await press("Sign off…");
  await box("Reason").fill("it's a test row");
  await page.keyboard.press("Escape");
  await see("This is not saved");
  await see('CREATE OR REPLACE VIEW "accepted_notes"');
  await inspect("sign-off");
  const [file] = await Promise.all([page.waitForEvent("download"), press("Download the list")]);
  await untilNextResult(() => press("Sign off and run again"));
  await expectFigures({ Missing: "0", Changed: "1", Accepted: "1" });

  await box("Tick this page").check();
  await press("Sign off…");
  await see("It holds 1 difference");
  await untilNextResult(() => press("Sign off and run again"));
  await verdict(/^Pass old/);
  await see("accept: accepted_notes", head());
  await expectFigures({ Accepted: "2" });
  const saved = await post("/sql", { sql: "SELECT kind, source_table, reason FROM accepted_notes ORDER BY kind" });
  await expectValue(
    () => saved.rows,
    [
      ["changed", "old.notes", null],
      ["missing", "old.notes", "it's a test row"],
    ],
  );

  const accept = `${await file.path()}.csv`;
  await file.saveAs(accept);
  const withFile = await post("/reconciliation/row-level", { ...sides("notes"), accept });
  await expectValue(() => [withFile.missing, withFile.results[0].accepted], [0, 1]);
});

step("a rare difference is kept beside a common one, and each file says that it is cut", async () => {
  const { diffs, whole_rows: wholeRows } = await openRun("deep", sides("readings"));
  const misplaced = wholeRows.filter(({ position, values }) => diffs[position].row_key !== `{"id":${values[0]}}`);
  await expectValue(() => [misplaced, wholeRows.at(-1).values[0]], [[], "10500"]);
  await press("label", card("Differences by column"));
  await expectValue(keys, ELEVEN);
  await page.reload();
  await expectValue(keys, ELEVEN);
  const mark = "The run found more differences than the 10000 that are listed.";
  const [file] = await Promise.all([page.waitForEvent("download"), follow("Download CSV")]);
  await expectValue(() => file.suggestedFilename(), /-incomplete\.csv$/);
  const lines = (await readFile(await file.path(), "utf8")).trimEnd().split("\r\n");
  await expectValue(() => [lines.length, lines.at(-1)], [10_002, `truncated,${mark},,,,,,,,`]);
  const report = await download("Download report");
  await expectValue(() => report.split(mark).length - 1, 2, "the record and the CSV");
});

step("a whole database has its scope beside its verdict, and leads to each table's rows", async () => {
  await openRun("checks/all", { source_fqn: "old", target_fqn: "new", filter: "id > 0", ignore_tables: "payments" });
  await see("1 of 5 tables passed.");
  await see("filter: id > 0", head().locator("header"));
  await see("ignore_tables: payments", head().locator("header"));
  await expectFigures({ Pass: "1", Fail: "3", Error: "0", Skipped: "1" });
  const words = async () =>
    (await card("Tables").locator(".badge").allInnerTexts()).map((text) => text.split("\n").at(-1));
  await expectValue(words, ["Fail", "Fail", "Fail", "Skipped", "Pass"]);
  await card("Findings")
    .getByRole("link", { name: /Show rows: label/ })
    .click();
  await verdict("old.readings → new.readings");
  await expectValue(keys, ELEVEN);
});

step("a failed run of a monitor explains itself, under its masks", async () => {
  const check = "SELECT * FROM reconcile_all('old', 'new', tables => ['notes', 'countries'], mask_columns => 'body')";
  await post("/sql", { sql: `CREATE MONITOR nightly SCHEDULE '0 0 29 2 *' CHECK everything AS (${check})` });
  await openRun("monitors/nightly/runs", {});
  await verdict("Fail: differences found");
  await inspect("monitor-run");
  await follow("old.notes → new.notes", card("Tables"));
  await see("3 of 4 columns changed.");
  await card("Where the differences are").waitFor();
  await see("ADA", rows());
  await expectAbsent(page.getByText("Begin"), { beside: rows().getByText("***") });
  await untilNextResult(() => press("Apply and run again: ignore_case => ['author']"));
  await see("mask_columns: body", head());
  await expectFigures({ Changed: "2" });
});

step("under a mask, a changed cell is not signed off, and a missing row is only by its key", async () => {
  await box("Tick this page").check();
  await press("Sign off…");
  await see("That leaves out 1 difference in a masked column");
  await see("1 missing or extra row can be signed off by key alone");
  await press("Go on with 2 differences");
  await box("Accept list").fill("by_key");
  await untilNextResult(() => press("Sign off and run again"));
  await expectFigures({ Missing: "0", Changed: "1", Accepted: "2" });
});

step("a monitor that lists differences has findings and a map too", async () => {
  const check = "SELECT * FROM reconcile_diff('old.notes', 'new.notes')";
  await post("/sql", { sql: `CREATE MONITOR cells SCHEDULE '0 0 29 2 *' AS ${check}` });
  await openRun("monitors/cells/runs", {});
  await card("Where the differences are").waitFor();
  await see("it's lost", rows());
  await untilNextResult(() => press("Apply and run again: ignore_case => ['author']"));
  await expectValue(keys, ["2", "3", "4"]);
});

step("a hint takes effect on a table whose pair sets the same option", async () => {
  await post("/sql", {
    sql: "CREATE PAIR notes FROM old.notes TO new.notes WITH (ignore_case = 'title', accept = 'by_key')",
  });
  await openRun("checks/all", { source_fqn: "old", target_fqn: "new", tables: "notes, countries" });
  await untilNextResult(() => press("Apply and run again: ignore_case => ['author']"));
  await see("ignore_case: title, author", head());
  await expectValue(keys, ["3"]);
});

step(
  "dropping an accept list names the pair that needs it, which is then invalid",
  async () => {
    await tab("Sources");
    await press("Drop: by_key");
    await see("These pairs read it, and will end in an error: notes.");
    await press("Drop the view");
    await see('View "by_key" is dropped.');
    await tab("Pairs");
    await see("its accept list cannot be read");
    await post("/sql", { sql: "DROP PAIR notes" });
  },
  [404, 502],
);

step("a difference between a monitor's two queries is signed off", async () => {
  const check = "SELECT * FROM reconcile_content('SELECT id FROM old.notes', 'SELECT id FROM new.notes', key => 'id')";
  await post("/sql", { sql: `CREATE MONITOR queries SCHEDULE '0 0 29 2 *' AS ${check}` });
  await openRun("monitors/queries/runs", {});
  await box("Tick this page").check();
  await press("Sign off…");
  await untilNextResult(() => press("Sign off and run again"));
  await expectFigures({ Missing: "0", Accepted: "1" });
});

step("a hint is applied to a monitor's shards, which the form takes too", async () => {
  const check = "SELECT * FROM reconcile_content(['old.notes', 'old.drafts'], 'new.notes', key => 'id')";
  await post("/sql", { sql: `CREATE MONITOR shards SCHEDULE '0 0 29 2 *' AS ${check}` });
  await openRun("monitors/shards/runs", {});
  await untilNextResult(() => press("Apply and run again: ignore_case => ['author']"));
  await follow("Edit");
  await card("Columns").waitFor();
  await untilNextResult(() => press("Run row-level diff"));
  await expectValue(keys, ["2", "3", "4"]);
});

step("a threshold in percent is held against a percentage", async () => {
  const sum = { metric: "sum", column_name: "amount", threshold: 0.01, difference_type: "percent" };
  await openRun("checks/metric", { ...sides("totals"), ...sum });
  await see("The difference is 0.005%, and passes when <= 0.01%.");
  await expectValue(() => card("Checks").locator("tbody tr").innerText(), /0\.005%\s+<= 0\.01%/);
});

step("structure and the cutover verdict", async () => {
  await openForm("/checks/structure");
  await choose({ Source: "old.notes", Target: "new.notes" });
  await press("Run structure check");
  await see("notes_by_author", card("Structure").getByRole("row", { name: "Fail" }));
  await openForm("/checks/cutover");
  await choose({ Source: "old", Target: "new" });
  await box("Tables").fill("notes, countries");
  await box("Recheck").fill("10 ms");
  await press("Run cutover check");
  await verdict("Fail: not safe to switch");
  await see("rows differ in old.notes; structure differs in old.notes");
  await follow("Edit");
  await box("Tables").fill("countries");
  await press("Run cutover check");
  await verdict("Pass: safe to switch");
  await see('This holds only under the option "tables".');
});

const long = (name) => `${name}_${"long".repeat(25)}`;
const LONG_SIDES = { source_fqn: long("before"), target_fqn: long("after"), key: long("id") };

step("long names and values fit a result and its form", async () => {
  for (const [view, source, more] of [
    [long("before"), "old", ""],
    [long("after"), "new", `, 1 AS ${long("added")}`],
  ]) {
    const columns = `id AS ${long("id")}, body AS ${long("body")}${more}`;
    await post("/sql", { sql: `CREATE VIEW ${view} AS SELECT ${columns} FROM ${source}.notes` });
  }
  for (const route of ["column-level", "checks/profile"]) {
    await openRun(route, LONG_SIDES);
    await inspect(`long-${route.replace("checks/", "")}`);
  }
  await follow("Edit");
  await card("Columns").waitFor();
  await inspect("long-form");
});

step("a link's notice gives its names whole", async () => {
  await open(`/row-level?source=${long("before")}&target=${long("after")}`);
  await see(`Source: ${long("before")}`, page.locator(".notice"));
  await see(`Target: ${long("after")}`, page.locator(".notice"));
  await inspect("long-link");
});

step(
  "the page of tables that a run did not check leads to those that it did",
  async () => {
    await openRun("row-level", sides("countries"));
    await page.goto(`${page.url()}?source_table=old.notes&target_table=new.notes`);
    await see("did not check those tables");
    await follow(/All tables of run/);
    await verdict("The tables match");
  },
  [404],
);

step("a check does not vouch for what it did not compare", async () => {
  await openRun("checks/schema", { ...LONG_SIDES, key: undefined });
  await see("1 column is on one side only, and not compared.");
  await see("Not in the source", card("Schema").locator(".badge.skipped"));
  await openRun("checks/keys", LONG_SIDES);
  await see("Only the keys were compared");
  await expectAbsent(head().locator(".tiles .changed"), { beside: head().locator(".tiles .missing") });
  await inspect("long-keys");
  await follow("Edit");
  await expectAbsent(box(`Compare ${long("body")}`), { beside: box(`Compare ${long("id")}`) });
  await openRun("row-level", { source_fqn: "old.drafts", target_fqn: "new.drafts", key: "id" });
  await verdict("Pass: no rows to compare");
  await expectAbsent(card("Where the differences are"), { beside: card("Schema") });
  await inspect("no-rows");
});

step(
  "dropping a view names the monitor that has it in its SQL",
  async () => {
    const check = `SELECT * FROM reconcile_content('${long("before")}', '${long("after")}')`;
    await post("/sql", { sql: `CREATE MONITOR ${long("watch")} SCHEDULE '0 0 29 2 *' AS ${check}` });
    await tab("Sources");
    await see("Does not answer", page.getByRole("listitem", { name: "gone", exact: true }));
    await press(`Drop: ${long("after")}`);
    await see(`These monitors name it, and may end in an error: ${long("watch")}.`);
    await inspect("long-drop");
    await press("Cancel");
  },
  [502],
);

step("on a phone, every page can be reached", async () => {
  await page.setViewportSize({ width: 360, height: 740 });
  await tab("History");
  await expectCount(card("Runs").locator("tbody tr"), 50);
  const links = page.getByRole("navigation", { name: "Tabs" }).getByRole("link");
  const isOnScreen = (all) =>
    all.map((link) => link.getBoundingClientRect()).every(({ left, right }) => left >= 0 && right <= innerWidth);
  await expectValue(() => links.evaluateAll(isOnScreen), true);
  await inspect("phone-history");
});
