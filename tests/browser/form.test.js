// The form loses nothing that was typed, and runs what it shows. A step starts where the last ended.

import { box, card, expectAbsent, expectValue, loaded, origin, page, press, see, step, verdict } from "./harness.js";
import { choose, compare, inForce, kind, openForm, rows, tab } from "./steps.js";

const openGroup = (name) => page.locator("summary", { hasText: name }).click();
const sourceRows = () => page.getByRole("table", { name: "Source rows" });
const sides = () => Promise.all(["Source", "Target"].map((side) => box(side).inputValue()));
const TYPED = ["mask_columns: customer", "source_filter: id < 50", "tolerance: amount = 0.01", "mapping: note = note"];

step(
  "masks, filters, mappings and tolerances stay when a table is corrected",
  async () => {
    await compare("/row-level", "orders");
    await box("Mask customer").check();
    await see("***", sourceRows());
    await box("Source filter").fill("id < 50");
    await openGroup("When values are equal");
    await box("Tolerance").fill("amount = 0.01\n");
    await box("Target column for note").selectOption("note");
    await expectValue(inForce, TYPED);
    await expectValue(() => box("Tolerance").inputValue(), "amount = 0.01\n");
    await box("Target").fill("dw.ordres");
    await box("Target").press("Enter");
    await see("ordres", page.getByRole("alert"));
    await choose({ Target: "dw.orders" });
    await see("***", sourceRows());
    await expectValue(inForce, TYPED);
  },
  [404],
);

step("a filled form outlasts a reload, a visit to History, and another kind of run", async () => {
  await page.reload();
  await expectValue(inForce, TYPED);
  await tab("History");
  await verdict("History");
  await page.goBack();
  await expectValue(sides, ["shop.orders", "dw.orders"]);
  await openGroup("Threshold");
  await box("Threshold").fill("3");
  await kind("Metric");
  await verdict("Metric check");
  await expectValue(inForce, TYPED);
  await kind("All tables");
  await expectValue(inForce, ["mask_columns: customer"]);
  await kind("Row-level");
  await expectValue(inForce, [...TYPED, "threshold: 3"]);
});

step("a form that comes in a link sends nothing to a database until it has been read", async () => {
  const link = page.url();
  const sent = [];
  const note = (request) => sent.push(request.postData() ?? "");
  await openForm("/history");
  page.on("request", note);
  await page.goto(link);
  await see("A link filled in this form");
  await expectValue(inForce, [...TYPED, "threshold: 3"]);
  await expectValue(() => sent.filter((body) => body.includes("reconcile_")), []);
  page.off("request", note);
  await press("Use this form");
  await see("***", sourceRows());
});

step("swapping the sides turns the options round, and the run stores no masked value", async () => {
  await press("Remove threshold: 3");
  await press("Swap the sides");
  await expectValue(sides, ["dw.orders", "shop.orders"]);
  await expectValue(inForce, TYPED.with(1, "target_filter: id < 50"));
  await box("Source filter").fill("id < 50");
  await press("Run row-level diff");
  await see("mask_columns: customer", page.locator(".verdict"));
  await see("***", rows());
  const stored = await (await fetch(`${origin}/reconciliation/runs/${page.url().split("/").at(-1)}`)).text();
  await expectValue(() => /customer \d/i.test(stored), false);
});

step("a masked value cannot be signed off", async () => {
  await box("Tick this page").check();
  await press("Sign off…");
  await see("A masked value cannot be signed off", page.getByRole("dialog"));
});

step("Enter adds an expression, which then heads its values; the key stays a key", async () => {
  await compare("/row-level", "customers");
  await expectValue(() => box("Compare id").isDisabled(), true);
  await box("Compare fax").uncheck();
  await box("Compare name").uncheck();
  await page.getByText("Map an expression").click();
  await box("Expression in the source's SQL").fill("cents / 10.0");
  await box("Equals target column").selectOption("balance");
  await press("Run row-level diff");
  await expectValue(
    () => box("Expression in the source's SQL").evaluate((input) => input.validationMessage),
    /Press Map/,
  );
  await box("Expression in the source's SQL").press("Enter");
  await see("cents / 10.0", page.getByRole("table", { name: "Columns" }));
  await press("Swap the sides");
  await expectValue(inForce, ["ignore_columns: fax", "ignore_columns: name", "mapping: balance = cents / 10.0"]);
  await press("Swap the sides");
  await loaded();
  await press("Compare without id");
  await see("Suggested: email (a unique index)");
  await expectValue(() => box("Compare email").isDisabled(), true);
  await press("Run row-level diff");
  await see("Key: email");
  await expectAbsent(card("Differing rows").getByRole("columnheader", { name: "cents", exact: true }), {
    beside: card("Differing rows").getByRole("columnheader", { name: "cents / 10.0" }),
  });
});
