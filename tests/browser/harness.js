// What the browser tests share. Each is run by tests/integration/http/browser.rs, as `node FILE URL`.
//
// A step fails on an error in the browser's console, a dialog, a request to another site, or a reply
// that departs from /openapi.json.
//
// The console draws when its requests are answered, so no test reads the page just once: each assertion
// waits, through `expectValue`, `expectAbsent` or `see`.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";

import axe from "axe-core";
import { chromium } from "playwright-core";

import { checker } from "./openapi.js";

const PATIENCE_MS = 90_000;
const POLL_MS = 50;
const QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
const DESKTOP = { width: 1360, height: 860 };
const PHONE = { width: 360, height: 740 };

export const origin = process.argv[2];
export const MARKUP_TABLE = "<img src=x onerror=alert(1)>";

const browser = await chromium.launch({ executablePath: process.env.CONCORD_TEST_CHROMIUM, args: QUIET });
const context = await browser.newContext({
  viewport: DESKTOP,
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
const replyChecks = [];
page.on("requestfinished", (sent) => replyChecks.push(checkReply(sent)));

async function checkReply(sent) {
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
}

/** One step. `refusals` are the statuses of the replies that it brings about on purpose, which Chromium logs. */
export function step(name, work, refusals = []) {
  test(name, async () => {
    faults = [];
    await work().catch(async (error) => {
      throw new Error(`${error.stack}\n${faults.join("\n")}\nThe page:\n${await page.locator("body").innerText()}`);
    });
    await Promise.all(replyChecks.splice(0));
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
export const verdict = (name) => page.getByRole("heading", { level: 1, name }).waitFor();

/** Waits until the page has drawn and `read` gives `expected`, or a text that it matches if it is a pattern. */
export async function expectValue(read, expected, message) {
  const compare = expected instanceof RegExp ? assert.match : assert.deepEqual;
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    await loaded();
    const value = await read();
    try {
      return compare(value, expected, message && `${message}: ${JSON.stringify(value)}`);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await pause(POLL_MS);
  }
}

export const expectCount = (elements, count) => expectValue(() => elements.count(), count);

/** Waits until there is no `unwanted`. That is true of an empty page too, so `beside` must be there first. */
export const expectAbsent = (unwanted, { beside }) =>
  expectValue(async () => ({ drawn: await beside.first().isVisible(), unwanted: await unwanted.count() }), {
    drawn: true,
    unwanted: 0,
  });

/** Waits until the tiles with these labels show these figures. */
export const expectFigures = (expected) =>
  expectValue(async () => {
    const tiles = await page.locator(".tiles > div").allInnerTexts();
    const figures = tiles.map((tile) => tile.split("\n").slice(-2));
    return Object.fromEntries(figures.filter(([label]) => label in expected));
  }, expected);

/** Waits for a text or a pattern. Letter case counts, or the buttons "Disable" and "Drop" would spell "Disabled". */
export function see(text, within = page) {
  const pattern = text instanceof RegExp ? text : new RegExp(text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
  return within.getByText(pattern).filter({ visible: true }).first().waitFor();
}

export async function download(name) {
  const [file] = await Promise.all([page.waitForEvent("download"), follow(name)]);
  return readFile(await file.path(), "utf8");
}

/** Waits until the page has drawn. Until then a card may grow, and move a control away during a click. */
export const loaded = () =>
  page.waitForFunction(() => document.querySelector("main > *") && !document.querySelector("[aria-busy]"));

/**
 * Holds the screen to axe's rules for accessibility, and to the width of a desktop and of a phone.
 * With CONCORD_TEST_SCREENSHOTS, saves it there at both widths, light and dark.
 */
export async function inspect(name) {
  await loaded();
  if (await page.evaluate(() => !window.axe)) await page.evaluate(axe.source);
  const options = { runOnly: ["wcag2a", "wcag2aa"], resultTypes: ["violations"], preload: false };
  const violations = async () => {
    const found = await page.evaluate((options) => window.axe.run(options), options);
    return found.violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`);
  };
  await expectValue(violations, [], name);
  const viewport = page.viewportSize();
  for (const [device, size] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
    await page.setViewportSize(size);
    await savePictures(`${name}-${device}`);
    await expectValue(() => page.evaluate(tooWide), [], `${name} is too wide for a ${device}`);
  }
  await page.setViewportSize(viewport);
}

/** Runs in the page, and names the parts whose content sticks out. Only a grid of values may scroll sideways. */
function tooWide() {
  const grids =
    innerWidth < 700 ? ":is(.samples, .query-result) .scroll" : ":is(.samples, .query-result, .grid) .scroll";
  return [...document.querySelectorAll("html, dialog, .card, #record, .scroll, th, td")]
    .filter((part) => part.scrollWidth > part.clientWidth + 1 && !part.matches(grids))
    .map((part) => `${part.localName}.${part.className}: ${part.innerText.slice(0, 60)}`);
}

async function savePictures(name) {
  const folder = process.env.CONCORD_TEST_SCREENSHOTS;
  if (!folder) return;
  const wasDark = await page.evaluate(() => matchMedia("(prefers-color-scheme: dark)").matches);
  const fullPage = (await page.getByRole("dialog").count()) === 0;
  for (const colorScheme of wasDark ? ["light", "dark"] : ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${folder}/${name}-${colorScheme}.png`, fullPage });
  }
}

/** The elements that the table of markup and formulas would make, if its values were not shown as text. */
export const markup = () => page.locator("main :is(img, script, b)");

/** The result for the table of markup and formulas shows each of them as text. */
export async function expectMarkupAsText() {
  const rows = card("Differing rows").locator("tbody tr");
  await expectAbsent(markup(), { beside: rows });
  await see(MARKUP_TABLE, page.locator("h1"));
  await see("<b>it's</b>", card("Differing rows").locator("thead"));
  const cells = () => rows.locator(".change > div > span").allTextContents();
  await expectValue(
    async () => (await cells()).slice(0, 10),
    [
      ...["<script>alert(2)</script>", "</script><img src=x onerror=alert(3)>", "=1+1", "@SUM(A1:A9)"],
      ...["NULL", "''", "a b", " a b ", "NULL", "NULL"],
    ],
  );
  const marks =
    (row, ...selectors) =>
    () =>
      Promise.all(selectors.map((mark) => rows.nth(row).locator(mark).count()));
  await expectValue(marks(2, ".source .null", ".target .blank"), [1, 1]);
  await expectValue(marks(3, ".source .space", ".target .space"), [0, 2]);
  await expectValue(marks(4, ".source .null", ".target .null"), [0, 1]);
  await expectValue(async () => (await cells())[16], "noU+00A0break");
  await expectValue(() => download("Download CSV"), /,'=1\+1,'@SUM\(A1:A9\),/);
}
