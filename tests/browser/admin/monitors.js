// Pairs, monitors and alerts: saving them, and what their cards say when things go wrong.

import {
  card,
  expectAbsent,
  expectCount,
  expectFigures,
  expectValue,
  inspect,
  origin,
  page,
  press,
  see,
  step,
  verdict,
} from "../harness.js";
import { openRun, tab } from "../steps.js";
import { ADDRESS } from "./channels.js";
import { dialog, drop, entry, field, fillIn, mailsTo, query, receiver, save, setShopUp, shownSql } from "./setup.js";

const PAIR = 'our "orders"';
const ORDERS = { source_fqn: "shop.orders", target_fqn: "dw.orders", mask_columns: ["note"], max_diffs: 50 };
const names = async (table) => (await query(`SELECT name FROM concord.${table}`)).flat();
const fact = (monitor, term) => card(monitor).locator("dl > div").filter({ hasText: term }).locator("dd");

async function fillInMonitor() {
  await press("Save as monitor");
  await field("Schedule").selectOption("1-5");
  await field("At").fill("02:30");
  await field("mail (Mail)").check();
  await field("A new channel").check();
  await field("URL of the channel").fill(`${receiver.url}/hook-secret`);
}

step("a run is saved as a pair, with its masks", async () => {
  await openRun("row-level", ORDERS);
  await press("Save as pair");
  await fillIn({ Name: PAIR, Description: "It's <b>nightly</b>" });
  await inspect("pair-form");
  await save("pair");
  await see("It's <b>nightly</b>", entry(PAIR));
  await see("mask_columns: note", entry(PAIR));
  await see("Not run yet", entry(PAIR));
  await press(`Test: ${PAIR}`);
  await see("Its tables, columns and options are valid.");
  await page.goBack();
});

step(
  "a monitor, its alert and its channel are saved all or nothing, also when the network drops",
  async () => {
    await fillInMonitor();
    await field("Alert when").selectOption("typed");
    await field("Condition").fill("diferences > 100");
    await press("Save the monitor");
    await see("diferences", dialog().getByRole("alert"));
    await expectValue(() => Promise.all(["monitors", "channels"].map(names)), [[], ["chat", "mail"]]);
    await expectValue(async () => (await shownSql()).includes("hook-secret"), false);
    await inspect("monitor-form");

    await field("Condition").fill("differences > 100");
    // The next save arrives, and its reply does not.
    await page.evaluate(() => {
      const { fetch } = window;
      window.fetch = async (...request) => {
        if (request[0] !== "/objects") return fetch(...request);
        window.fetch = fetch;
        await fetch(...request);
        throw new TypeError("Failed to fetch");
      };
    });
    await press("Save the monitor");
    await see("All of this was saved or none of it.");
    await save("monitor");
    await see("Monday to Friday at 02:30", card("orders"));
    await see("Tells mail, orders_slack when differences > 100.", entry("orders_alert"));
    await expectValue(
      () => query("SELECT options FROM concord.monitors"),
      [['{"keep_differences":"50","time_zone":"UTC"}']],
    );
  },
  [400, 409],
);

step("a monitor that was dropped can be saved again", async () => {
  await drop("monitor", "orders");
  await see('Drop cascades to alert "orders_alert".');
  await page.goBack();
  await fillInMonitor();
  await save("monitor");
  await see("orders_slack_2", entry("orders_alert"));
});

step("an alert that a webhook refuses says so on the card, and its mail leads to the run", async () => {
  receiver.status = 404;
  await press("Run now: orders");
  await verdict("Differences found");
  await tab("Monitors");
  await see(
    'Alert "orders_alert" is not delivered by channel "orders_slack_2": the receiver answered 404',
    card("orders"),
  );
  await see("mask_columns: note", card("orders").locator(".scope"));
  await see("Not delivered", entry("orders_alert"));
  await expectFigures({ "Total tables": "1", Pass: "0", Fail: "1" });
  await inspect("monitors");
  receiver.status = 200;

  await expectValue(async () => (await mailsTo(ADDRESS)).length, 2);
  const link = /<a href="([^"]+)"/.exec((await mailsTo(ADDRESS))[1].HTML)[1];
  await expectValue(() => link.startsWith(origin) && receiver.requests.at(-1).body.text.includes(link), true);
  await page.goto(link);
  await see("letter case", card("Findings"));
  await card("Where the differences are").waitFor();
});

step("a monitor and an alert stay switched off when they are edited", async () => {
  await tab("Monitors");
  await press("Disable: orders_alert");
  await see("Disabled", entry("orders_alert"));
  await press("Edit: orders_alert");
  await field("orders_slack_2 (Slack)").uncheck();
  await fillIn({ "Most alerts": "2", "In any period of": "1 hour" });
  await save("alert");
  await see("at most 2 times in 1 hour", entry("orders_alert"));
  await see("Disabled", entry("orders_alert"));
  await press("Stop: orders");
  await see("Stopped", card("orders"));
  await press("Edit: orders");
  await field("Add a check").selectOption({ label: `The pair ${PAIR}` });
  await save("monitor");
  await see("2 checks", card("orders"));
  await see("Stopped", card("orders"));
  await drop("alert", "orders_alert");
  await see("Nobody is told when it fails.");
  await drop("monitor", "orders");
});

step("a pair is made and changed, and the monitor of a disabled pair checks nothing", async () => {
  await tab("Pairs");
  await press("Add a pair");
  await fillIn({ Name: "products", "Source table": "shop.products", "Target table": "dw.products" });
  await save("pair");
  await tab("Monitors");
  await press("Add a monitor");
  await field("Name").fill("often");
  await field("Add a check").selectOption({ label: "The pair products" });
  await save("monitor");
  await press("Add an alert: often");
  await field("chat (Slack)").check();
  await save("alert");
  await query("RUN MONITOR often");
  await tab("Pairs");
  await see("Pass", entry("products"));
  await press("Edit: products");
  await field("Key").fill("name");
  await save("pair");
  await see('Pair "products" changes what monitor "often" checks.');
  await see("Not run yet", entry("products"));
  await press("Disable: products");
  await see("Disabled", entry("products"));
  await tab("Monitors");
  await see("Checks nothing", card("often"));
  await expectAbsent(card("often").locator(".pass"), { beside: card("often") });
  await expectFigures({ Pass: "0", Skipped: "1" });
  await query("ALTER PAIR products ENABLE");
});

step(
  "a source goes down while the page is open, and only the pair that ran shows the error",
  async () => {
    await press("Edit: often");
    await field("Schedule").selectOption("typed");
    await field("Interval or cron").fill("2 seconds");
    await save("monitor");
    await see("Pass", fact("often", "State"));
    setShopUp(false);
    await see("Error", fact("often", "State"));
    await press("Stop: often");
    await see("Stopped", card("often"));
    await tab("Pairs");
    await see("Error", entry("products").locator(".state"));
    await see("106 differences", entry(PAIR));
    await expectFigures({ Pass: "0", Fail: "1", Error: "1" });
    await inspect("pairs");
    await drop("pair", PAIR);
    await tab("Sources");
    await see("Does not answer", entry("shop"));
    setShopUp(true);
    await press("Test: shop");
    await see("Answers", entry("shop"));
  },
  [502],
);

step("a monitor whose run does not end is overdue", async () => {
  await query("CREATE MONITOR slow SCHEDULE '1 second' AS SELECT * FROM reconcile_content('shop.slow', 'dw.slow')");
  await tab("Monitors");
  await see("Overdue", fact("slow", "State"));
  await see("has not ended", card("slow"));
  await drop("monitor", "slow");
  await expectCount(card("often"), 1);
});
