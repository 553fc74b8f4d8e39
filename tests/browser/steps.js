// What a user does on the way to a result, for the tests that start runs.

import { box, card, follow, open, origin, page } from "./harness.js";

export const rows = () => card("Differing rows").locator("tbody tr");
export const keys = () => rows().locator(".key").allInnerTexts();
export const tab = (name) => follow(name, page.getByRole("navigation", { name: "Tabs" }));
export const kind = (name) => follow(name, page.getByRole("navigation", { name: "Kinds of run" }));
export const inForce = () => card("In force").locator("code").allInnerTexts();
export const option = (name) =>
  page
    .getByRole("listbox")
    .getByRole("option")
    .filter({ has: page.getByText(name, { exact: true }) });

export async function choose(sides) {
  for (const [side, name] of Object.entries(sides)) {
    await box(side).fill(name);
    await option(name).click();
  }
}

/** Opens an empty form. The tab would otherwise remember the last. */
export async function openForm(path) {
  if (page.url().startsWith(origin)) await page.evaluate(() => sessionStorage.clear());
  await open(path);
}

/** Opens a form with one table of shop.sql and its copy. */
export async function compare(path, table) {
  await openForm(path);
  await choose({ Source: `shop.${table}`, Target: `dw.${table}` });
  await card("Columns").waitFor();
}

/** Calls the API as another client would, on a server that has no users. */
export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const reply = await fetch(origin + path, { method: "POST", headers, body: JSON.stringify(body) });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

/** Runs a check through the API, opens its result, and gives the reply. */
export async function openRun(route, request) {
  const run = await post(`/reconciliation/${route}`, request);
  await open(`/runs/${run.run_id}`);
  return run;
}

/** Does something that starts a run, and waits for the page of that run to show its result. */
export async function untilNextResult(start) {
  const before = new URL(page.url()).pathname;
  await start();
  await page.waitForURL(({ pathname }) => pathname !== before && pathname.includes("/runs/"));
  await page
    .locator(".verdict")
    .getByText(`Run ${page.url().split("/").at(-1)}`, { exact: true })
    .waitFor();
}
