// The console of `concord demo --serve`.

import { card, expectFigures, follow, inspect, open, press, see, step } from "./harness.js";

step("its monitor has run, and its pairs lead to the planted faults", async () => {
  await open("/monitors");
  await see("2 fail");
  await expectFigures({ "Total tables": "3" });
  await open("");
  await follow("orders");
  await card("Columns").waitFor();
  await press("Run row-level diff");
  for (const finding of ["one hour later", "letter case", "cut at 24"]) await see(finding, card("Findings"));
  await inspect("demo");
});
