// What the admin's steps share: a webhook receiver, a relay to the shop that can go down, and ways through dialogs.

import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { after } from "node:test";

import { expectCount, page, press } from "../harness.js";
import { post } from "../steps.js";

export const shopUrl = new URL(process.env.SHOP_URL);

/** What it has been sent, and the status that it answers with. */
export const receiver = { requests: [], status: 200, url: "" };
const hook = createHttpServer(async (request, response) => {
  const { status } = receiver;
  const body = JSON.parse(await text(request));
  response.writeHead(status, { connection: "close" }).end();
  receiver.requests.push({ path: request.url, headers: request.headers, body });
});
await once(hook.listen(0, "127.0.0.1"), "listening");
receiver.url = `http://127.0.0.1:${hook.address().port}`;

const sockets = new Set();
let isUp = true;
const relay = createServer((client) => {
  if (!isUp) return client.destroy();
  const server = connect(Number(shopUrl.port), shopUrl.hostname);
  for (const [from, to] of [
    [client, server],
    [server, client],
  ]) {
    sockets.add(from);
    from.on("error", () => to.destroy()).on("close", () => to.destroy());
    from.setNoDelay().pipe(to);
  }
});
await once(relay.listen(0, "127.0.0.1"), "listening");
export const relayPort = String(relay.address().port);

export function setShopUp(value) {
  isUp = value;
  if (!isUp) sockets.forEach((socket) => socket.destroy());
}

after(() => {
  setShopUp(false);
  relay.close();
  hook.close();
});

export const dialog = () => page.getByRole("dialog");
export const entry = (name) => page.getByRole("listitem", { name, exact: true });
export const field = (label) => dialog().getByLabel(label, { exact: true });
export const shownSql = () => dialog().locator("pre").innerText();
export const query = async (sql) => (await post("/sql", { sql })).rows;

export async function fillIn(fields) {
  for (const [label, value] of Object.entries(fields)) await field(label).fill(value);
}

export async function save(kind) {
  await press(`Save the ${kind}`);
  await expectCount(dialog(), 0);
}

export async function drop(kind, name) {
  await press(`Drop: ${name}`);
  await dialog().getByText(`DROP ${kind.toUpperCase()}`).waitFor();
  await page.waitForFunction(() => !document.querySelector("dialog [aria-busy]"));
  await press(`Drop the ${kind}`);
  await expectCount(page.getByRole("button", { name: `Drop: ${name}`, exact: true }), 0);
}

/** The mails that Mailpit has for an address, oldest first. */
export async function mailsTo(address) {
  const read = async (path) => (await fetch(`${process.env.CONCORD_TEST_MAILPIT_URL}/api/v1/${path}`)).json();
  const { messages } = await read(`search?query=to:${address}`);
  return Promise.all(messages.toReversed().map(({ ID }) => read(`message/${ID}`)));
}
