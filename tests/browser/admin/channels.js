// Channels: Slack and a webhook against a local receiver, and mail against Mailpit.

import { createHmac, randomUUID } from "node:crypto";

import { card, expectValue, inspect, press, see, step } from "../harness.js";
import { tab } from "../steps.js";
import { drop, entry, field, fillIn, mailsTo, receiver, save, shownSql } from "./setup.js";

export const ADDRESS = `ana-${randomUUID()}@example.com`;

step("a Slack channel is tested before and after it is saved, and its URL is never shown", async () => {
  await tab("Channels");
  await see("There is no channel yet");
  await press("Add a channel");
  await fillIn({ Name: "chat", "URL of the channel": `${receiver.url}/slack-token` });
  await expectValue(shownSql, `CREATE CHANNEL "chat" FROM '••••••'\n  WITH (kind = 'slack');`);
  await press("Send a test");
  await see("The test message was delivered.");
  await save("channel");
  await press("Edit: chat");
  await field("Description").fill("On call");
  await save("channel");
  await see("On call", entry("chat"));
  await press("Send a test: chat");
  const received = () => receiver.requests.map(({ path, body }) => [path, body.mrkdwn, body.text.split("\n")[0]]);
  await expectValue(received, Array(2).fill(["/slack-token", false, "[Concord] TEST: this channel works"]));
});

step("a webhook keeps its signing secret when its URL changes, and is dropped", async () => {
  await press("Add a channel");
  await field("Kind of channel").selectOption("webhook");
  await fillIn({ Name: "hook", "URL of the channel": `${receiver.url}/old`, "Signing secret": "it's hush" });
  await save("channel");
  await press("Edit: hook");
  await field("URL of the channel").pressSequentially(`${receiver.url}/new`);
  await save("channel");
  await press("Send a test: hook");
  await expectValue(() => receiver.requests.at(-1).path, "/new");
  const { headers, body } = receiver.requests.at(-1);
  const signature = createHmac("sha256", "it's hush").update(JSON.stringify(body)).digest("hex");
  await expectValue(() => headers["x-concord-signature"], `sha256=${signature}`);
  await drop("channel", "hook");
});

step("a mail channel gets other recipients, and keeps its login", async () => {
  const server = new URL(process.env.CONCORD_TEST_SMTP_URL);
  await press("Add a channel");
  await field("Kind of channel").selectOption("email");
  await field("Encryption").selectOption("smtp tls=required");
  await fillIn({
    Name: "mail",
    "Mail server": server.hostname,
    Port: server.port,
    User: decodeURIComponent(server.username),
    Password: decodeURIComponent(server.password),
    Sender: "Concord <concord@example.com>",
    Recipients: "nobody@example.com",
    "Certificate authority": process.env.CONCORD_TEST_SMTP_CA,
  });
  await inspect("channel-form");
  await save("channel");
  await press("Edit: mail");
  await field("Recipients").fill(ADDRESS);
  await save("channel");
  await press("Send a test: mail");
  await see('Channel "mail" has delivered a test message.');
  await expectValue(
    async () => (await mailsTo(ADDRESS)).map((mail) => mail.Subject),
    ["[Concord] TEST: this channel works"],
  );
  await see("mail", card("Last messages"));
  await inspect("channels");
});
