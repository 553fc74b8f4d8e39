// Users, and what a reader is refused.

import { box, expectAbsent, expectValue, inspect, open, page, press, see, step } from "../harness.js";
import { tab } from "../steps.js";
import { drop, entry, field, fillIn, receiver, save, shownSql } from "./setup.js";
import { run } from "./sql.js";

const CHANGES = /^(Add an? |Edit|Drop|Start|Stop|Enable|Disable|Send a test)/;

async function logInAs(user, password) {
  await press("Log out");
  await box("User").fill(user);
  await box("Password").fill(password);
  await press("Log in");
  await page.getByRole("navigation", { name: "Tabs" }).waitFor();
}

step(
  "the first user is an admin, and is logged in",
  async () => {
    await tab("Users");
    await see("There is no user yet");
    await press("Add a user");
    await fillIn({ Name: "ana", Password: "first (secret)", "Password again": "first secret" });
    await press("Save the user");
    await see("The two differ.");
    await field("Password again").fill("first (secret)");
    await expectValue(shownSql, `CREATE USER "ana" PASSWORD '••••••' ROLE admin;`);
    await inspect("user-form");
    await save("user");
    await see("ana (admin)");
    await see("Admin (you)", entry("ana"));
  },
  [401],
);

step("a user's role changes, and their password stays", async () => {
  await press("Add a user");
  await fillIn({ Name: "rob", Password: "second", "Password again": "second" });
  await field("Role").selectOption("admin");
  await save("user");
  await press("Edit: rob");
  await field("Role").selectOption("reader");
  await save("user");
  await see("Reader", entry("rob"));
});

step(
  "a reader sees each kind of object, is offered no change, and is refused each one in SQL",
  async () => {
    await logInAs("rob", "second");
    for (const [path, name] of Object.entries({
      users: "ana",
      sources: "shop",
      pairs: "products",
      channels: "mail",
      monitors: "often_alert",
    })) {
      await open(`/${path}`);
      await expectAbsent(page.getByRole("button", { name: CHANGES }), { beside: entry(name) });
    }
    await tab("SQL");
    await expectValue(() => page.locator(".cm-placeholder").count(), 1, "the last user's text is gone");
    const statements = [
      ...["SOURCE shop", "PAIR products", "MONITOR often", "ALERT often_alert", "CHANNEL mail", "USER ana"].map(
        (object) => `DROP ${object}`,
      ),
      "CREATE SOURCE more FROM 'sqlite:///more.db'",
      "CREATE VIEW more AS SELECT 1",
      "CREATE PAIR more FROM shop.orders TO dw.orders",
      "CREATE MONITOR more SCHEDULE '1 day' AS SELECT 'pass' AS status",
      "CREATE ALERT more ON often NOTIFY chat",
      `CREATE CHANNEL more FROM '${receiver.url}'`,
      "CREATE USER more PASSWORD 'third' ROLE admin",
      "ALTER PAIR products DISABLE",
      "ALTER MONITOR often START",
      "ALTER ALERT often_alert DISABLE",
      "ALTER USER rob ROLE admin",
      "ALTER SOURCE shop SET (timeout = '1 second')",
      "ALTER CHANNEL mail RESET (ca_file)",
      "TEST SOURCE shop",
    ];
    for (const statement of statements) {
      const [reply] = await Promise.all([page.waitForResponse("**/sql/script"), run(statement)]);
      await expectValue(async () => (await reply.json()).error.code, "42501", statement);
      await see('Permission denied for user "rob"', page.getByRole("alert"));
    }
  },
  [401],
);

step(
  "an admin drops a user and a source, but no channel that an alert needs",
  async () => {
    await logInAs("ana", "first (secret)");
    await tab("Users");
    await drop("user", "rob");
    await tab("Channels");
    await press("Drop: chat");
    await see('because alert "often_alert" notifies it');
    await press("Cancel");
    await tab("Sources");
    await drop("source", "dw");
  },
  [401, 409],
);
