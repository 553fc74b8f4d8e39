// The SQL page.

import { readFile } from "node:fs/promises";

import { box, card, expectAbsent, expectValue, inspect, markup, page, press, see, step } from "../harness.js";
import { tab } from "../steps.js";
import { query } from "./setup.js";

const SLEEPERS = `SELECT * FROM native_query('shop', $$SELECT count(*) FROM pg_stat_activity
  WHERE datname = current_database() AND wait_event = 'PgSleep'$$)`;

const editor = () => page.getByRole("textbox", { name: "SQL" });

async function replaceText(text) {
  await editor().press("ControlOrMeta+a");
  await page.keyboard.insertText(text);
}

export async function run(sql) {
  await replaceText(sql);
  await press("Run");
}

/** Types the start of a name, and takes it from the list that is offered. */
async function complete(typed, name) {
  await editor().pressSequentially(typed);
  await page.getByRole("option", { name, exact: true }).click();
}

async function saved(button) {
  const [file] = await Promise.all([page.waitForEvent("download"), press(button)]);
  return [file.suggestedFilename(), await readFile(await file.path(), "utf8")];
}

step("the editor completes tables, columns, checks and options, and keeps its text", async () => {
  await tab("SQL");
  await box("Search tables").fill("shop.prod");
  await expectValue(() => card("Tables").getByRole("listitem").allInnerTexts(), ["shop.products"]);
  await complete("SELECT * FROM shop.prod", "products");
  await complete(" ORDER BY nam", "name");
  await editor().press("Control+Enter");
  await expectValue(() => card("2 rows").locator("td").allInnerTexts(), ["1", "Kettle", "2", "Teapot"]);
  await replaceText("SELECT status FROM ");
  await complete("reconcile_cont", "reconcile_content");
  await complete("('shop.prod", "shop.products");
  await complete("', 'dw.products', min_r", "min_rows");
  await editor().pressSequentially("1");
  await page.reload();
  const text = "SELECT status FROM reconcile_content('shop.products', 'dw.products', min_rows => 1)";
  await expectValue(() => editor().innerText(), text);
  await press("Run");
  await see("pass", card("1 row"));
});

step("a script stops at its error, shows values as text, and is downloaded", async () => {
  await run(`CREATE TEMPORARY VIEW v AS SELECT '<b>x</b>' AS a, NULL AS b, '' AS c, '=1+1' AS d, -5 AS e;
    SELECT * FROM v; SELECT nothing; SELECT 1`);
  await see("Statement 3 of 4 failed.", page.getByRole("alert"));
  await card("Statement 1: CREATE VIEW").waitFor();
  await expectAbsent(markup(), { beside: card("Statement 2: 1 row") });
  await expectValue(() => saved("Download CSV"), ["query.csv", `\ufeffa,b,c,d,e\r\n<b>x</b>,,"",'=1+1,-5\r\n`]);
  await inspect("sql");
});

step("a result that is cut says so, and can be had in full", async () => {
  await run("SELECT id FROM shop.events");
  await card("The first 10,000 rows").waitFor();
  const lines = async (button) => saved(button).then(([name, text]) => [name, text.split("\r\n").length - 2]);
  await expectValue(() => lines("Download these rows"), ["query-incomplete.csv", 10_000]);
  await expectValue(() => lines("Run again and download all"), ["query.csv", 10_500]);
});

step("a cancel reaches the database", async () => {
  await expectValue(() => query(SLEEPERS), [["0"]]);
  await run("SELECT * FROM shop.slow");
  await expectValue(() => query(SLEEPERS), [["1"]]);
  await press("Cancel");
  await see("Canceled.");
  await expectValue(() => query(SLEEPERS), [["0"]]);
});
