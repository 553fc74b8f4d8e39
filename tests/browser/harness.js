// What the browser tests share. Each is run by tests/integration/http/browser.rs, as `node FILE URL`.
//
// A step fails on an error in the browser's console, a dialog, a request to another site, or a reply
// that departs from /openapi.json.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";

import axe from "axe-core";
import { chromium } from "playwright-core";

import { checker } from "./openapi.js";

const PATIENCE_MS = 90_000;
const QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

export const origin = process.argv[2];
export const MARKUP_TABLE = "<img src=x onerror=alert(1)>";

const browser = await chromium.launch({ executablePath: process.env.CONCORD_TEST_CHROMIUM, args: QUIET });
const context = await browser.newContext({
  viewport: { width: 1360, height: 860 },
  locale: "en-GB",
  timezoneId: "UTC",
});
export const page = await context.newPage();
page.setDefaultTimeout(PATIENCE_MS);
after(() => browser.close());

const isServed = origin.startsWith("http");
const check = isServed && checker(await (await fetch(`${origin}/openapi.json`)).json());
let faults = [];
page.on("console", (message) => ["error", "warning"].includes(message.type()) && faults.push(message.text()));
page.on("pageerror", (error) => faults.push(error.stack));
page.on("dialog", (dialog) => faults.push(`a dialog opened: ${dialog.message()}`) && dialog.dismiss());
page.on("request", (request) => {
  if (![origin, "data:", "blob:"].some((start) => request.url().startsWith(start))) faults.push(request.url());
});
page.on("requestfinished", async (sent) => {
  const path = new URL(sent.url()).pathname;
  if (sent.resourceType() !== "fetch" || path === "/openapi.json") return;
  // The reply is gone once the page has been left.
  const response = await sent.response().catch(() => null);
  const body = await response?.text().catch(() => undefined);
  if (body === undefined) return;
  const type = response.headers()["content-type"] ?? "";
  faults.push(
    ...check({ method: sent.method(), path, status: response.status(), type, body, request: sent.postDataJSON() }),
  );
});

/** One step. `refusals` are the statuses of the replies that it brings about on purpose, which Chromium logs. */
export function step(name, work, refusals = []) {
  test(name, async () => {
    faults = [];
    await work().catch(async (error) => {
      throw new Error(`${error.stack}\n${faults.join("\n")}\nThe page:\n${await page.locator("body").innerText()}`);
    });
    const isMeant = (fault) => refusals.some((status) => fault.includes(`responded with a status of ${status}`));
    assert.deepEqual(
      faults.filter((fault) => !isMeant(fault)),
      [],
    );
  });
}

export const open = (path) => page.goto(`${origin}/data-quality/reconciliation${path}`);
export const card = (name) => page.getByRole("region", { name });
export const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
export const follow = (name, within = page) => within.getByRole("link", { name, exact: true }).click();
export const box = (label) => page.getByLabel(label, { exact: true });
export const see = (text, within = page) => within.getByText(text).filter({ visible: true }).first().waitFor();
export const verdict = (name) => page.getByRole("heading", { level: 1, name }).waitFor();

/** The tiles, by their labels. */
export async function figures() {
  const tiles = await page.locator(".tiles > div").allInnerTexts();
  return Object.fromEntries(tiles.map((tile) => tile.split("\n").slice(-2)));
}

export async function download(name) {
  const [file] = await Promise.all([page.waitForEvent("download"), follow(name)]);
  return readFile(await file.path(), "utf8");
}

/** Until then a card may grow, and move a control away between the press and the release of a click. */
export const loaded = () => page.waitForFunction(() => !document.querySelector("[aria-busy]"));

/** Holds the screen to axe's rules for accessibility. With CONCORD_TEST_SCREENSHOTS, saves it there. */
export async function inspect(name) {
  await loaded();
  const folder = process.env.CONCORD_TEST_SCREENSHOTS;
  if (folder) await page.screenshot({ path: `${folder}/${name}.png`, fullPage: true });
  if (await page.evaluate(() => !window.axe)) await page.evaluate(axe.source);
  const options = { runOnly: ["wcag2a", "wcag2aa"], resultTypes: ["violations"], preload: false };
  const { violations } = await page.evaluate((options) => window.axe.run(options), options);
  assert.deepEqual(
    violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
    [],
    name,
  );
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is too wide`);
}

/** The result for the table of markup and formulas shows each of them as text. */
export async function assertMarkupIsText() {
  const rows = card("Differing rows").locator("tbody tr");
  await rows.first().waitFor();
  assert.equal(await page.locator("main :is(img, script, b)").count(), 0);
  assert.ok((await page.locator("h1").innerText()).includes(MARKUP_TABLE));
  await see("<b>it's</b>", card("Differing rows").locator("thead"));
  const cells = await rows.locator(".change > div > span").allTextContents();
  assert.deepEqual(cells.slice(0, 10), [
    ...["<script>alert(2)</script>", "</script><img src=x onerror=alert(3)>", "=1+1", "@SUM(A1:A9)"],
    ...["NULL", "''", "a b", " a b ", "NULL", "NULL"],
  ]);
  const marks = (row, side, mark) => rows.nth(row).locator(`.${side} ${mark}`).count();
  assert.deepEqual([await marks(2, "source", ".null"), await marks(2, "target", ".blank")], [1, 1]);
  assert.deepEqual([await marks(3, "source", ".space"), await marks(3, "target", ".space")], [0, 2]);
  assert.deepEqual([await marks(4, "source", ".null"), await marks(4, "target", ".null")], [0, 1]);
  assert.equal(cells[16], "noU+00A0break");
  assert.ok((await download("Download CSV")).includes(",'=1+1,'@SUM(A1:A9),"));
}
