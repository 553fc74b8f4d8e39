// Sources and views.

import { expectValue, follow, inspect, open, page, press, see, step } from "../harness.js";
import { tab } from "../steps.js";
import { dialog, drop, entry, field, fillIn, query, relayPort, save, shopUrl, shownSql } from "./setup.js";

const password = decodeURIComponent(shopUrl.password);

step(
  "an empty server leads to a first source, which is tested before it is saved",
  async () => {
    await open("");
    await follow("Add a database");
    await press("PostgreSQL");
    await fillIn({
      Name: "shop",
      Host: shopUrl.hostname,
      Port: shopUrl.port,
      Database: shopUrl.pathname.slice(1),
      User: shopUrl.username,
      Password: "not the p@ss/word?",
    });
    await press("Test");
    await see("password authentication failed", dialog().getByRole("alert"));
    await field("Password").fill(password);
    await press("Test");
    await see('Source "shop" answers, and has 6 tables.');
    await expectValue(shownSql, /^CREATE SOURCE "shop" FROM 'postgres:\/\/\w+:••••••@/);
    await expectValue(() => query("SHOW SOURCES"), []);
    await inspect("source-form");
    await save("source");
    await see("Answers", entry("shop"));
  },
  [502],
);

step("what was typed outlasts the Back button, and a taken name is refused", async () => {
  await press("Add a source");
  await field("Kind").selectOption("url");
  await fillIn({ Name: "shop", URL: process.env.DW_URL });
  await press("Save the source");
  await see("This name is taken.");
  await page.goBack();
  await tab("Sources");
  await press("Add a source");
  await expectValue(() => field("URL").inputValue(), process.env.DW_URL);
  await expectValue(shownSql, /:••••••@/);
  await field("Name").fill("dw");
  await save("source");
  await see("Answers", entry("dw"));
});

step("a source moves to another port, and keeps the password that the form never saw", async () => {
  await press("Edit: shop");
  await expectValue(() => field("Password").inputValue(), "***");
  await dialog().getByText("Limits and options").click();
  await fillIn({ Port: relayPort, Connections: "3" });
  await expectValue(shownSql, /^ALTER SOURCE "shop" FROM '.*:\*\*\*@.*'\s+SET \(max_connections = '3'\);$/);
  await save("source");
  await see(`:${relayPort}/`, entry("shop"));
  await see("max_connections: 3", entry("shop"));
  await expectValue(() => query("SELECT count(*) FROM shop.products"), [["2"]]);
  await expectValue(async () => (await page.content()).includes(password), false);
});

step("a view is made, changed and dropped", async () => {
  await press("Add a view");
  await fillIn({ Name: "first", Query: "SELECT * FROM shop.products WHERE id = 1;" });
  await save("view");
  await press("Edit: first");
  await field("Query").fill("SELECT name FROM shop.products WHERE id = 2 -- the teapot");
  await save("view");
  await expectValue(() => query('SELECT * FROM "first"'), [["Teapot"]]);
  await inspect("sources");
  await drop("view", "first");
});
