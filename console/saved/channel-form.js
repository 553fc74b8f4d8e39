// The dialog that makes and edits a channel. A new monitor's dialog has the same fields.

import { identifier } from "../client/sql.js";
import { SelectField, TextField } from "../ui/fields.js";
import { html } from "../ui/view.js";
import { NameField, SaveDialog, SecretField, bound, useForm } from "./dialogs.js";
import { KEPT, defineByUrl, filledIn, withSecrets } from "./statements.js";
import { NO_URL, joinUrl, splitUrl } from "./urls.js";

/** @type {Record<string, string>} */
export const CHANNEL_KINDS = { slack: "Slack", email: "Mail", webhook: "Webhook" };

/** @type {Record<string, string[]>} The options that each kind takes, beside those that all do. */
const OPTIONS = { slack: [], email: ["sender", "recipients"], webhook: ["secret"] };

/** @type {[string, string][]} Each is a scheme and the parameters, with a space between. */
const ENCRYPTIONS = [
  ["smtp ", "STARTTLS"],
  ["smtps ", "TLS from the start"],
  ["smtp tls=required", "STARTTLS, also to this machine"],
  ["smtp tls=opportunistic", "STARTTLS if it is offered"],
  ["smtp tls=none", "None"],
];

/** @typedef {ReturnType<typeof channelValues>} ChannelValues */

/** @param {SavedChannel} [channel] */
export function channelValues(channel) {
  const kind = channel?.options.kind ?? "slack";
  const savedUrl = channel?.url ?? "";
  const server = kind === "email" ? splitUrl(savedUrl) : null;
  return {
    kind,
    hookUrl: kind === "email" ? "" : savedUrl,
    /** A mail server's URL that does not fit the fields, such as a placeholder. */
    mailUrl: kind === "email" && !server ? savedUrl : null,
    server: server ?? { ...NO_URL, scheme: "smtp" },
    options: channel?.options ?? {},
  };
}

/**
 * @param {string} name
 * @param {ChannelValues} values
 * @param {SavedChannel | undefined} saved
 * @param {Reveal} reveal
 */
export function channelStatement(name, { kind, hookUrl, mailUrl, server, options: typed }, saved, reveal) {
  const names = [...OPTIONS[kind], "ca_file", "description"];
  const options = filledIn({ kind, ...Object.fromEntries(names.map((option) => [option, typed[option] ?? ""])) });
  const ofMail = mailUrl === null ? joinUrl(server, reveal) : withSecrets(mailUrl.trim(), reveal);
  // A webhook's URL is its password.
  const url = kind === "email" ? ofMail : hookUrl && reveal(hookUrl.trim());
  return defineByUrl("CHANNEL", { name, url, options }, saved, reveal);
}

/** @param {{values: ChannelValues, change: (changes: Partial<ChannelValues>) => void}} props */
export function ChannelFields({ values, change }) {
  const { kind, server, options } = values;
  const changeServer = (/** @type {object} */ changes) => change({ server: { ...server, ...changes } });
  const changeOptions = (/** @type {Settings} */ changes) => change({ options: { ...options, ...changes } });
  const option = (/** @type {string} */ name) => bound(options, changeOptions, name);
  const encrypt = (/** @type {string} */ choice) => {
    const [scheme, query] = choice.split(" ");
    changeServer({ scheme, query });
  };
  const hookHelp =
    kind === "slack"
      ? "The URL of an incoming webhook. It is not shown again."
      : "It is sent a POST of JSON. It is not shown again.";
  const hook = html`
    <${SecretField} label="URL of the channel" required help=${hookHelp} ...${bound(values, change, "hookUrl")} />
    ${kind === "webhook" && html`<${SecretField} label="Signing secret" help="With it, each message has an HMAC-SHA256." ...${option("secret")} />`}
  `;
  const serverFields = html`
    <${TextField} label="Mail server" required placeholder="smtp.example.com" ...${bound(server, changeServer, "host")} />
    <${SelectField} label="Encryption" choices=${ENCRYPTIONS} value="${server.scheme} ${server.query}" onValue=${encrypt} />
    <${TextField} label="Port" inputmode="numeric" pattern="[0-9]*" placeholder="The usual one" ...${bound(server, changeServer, "port")} />
    <${TextField} label="User" ...${bound(server, changeServer, "user")} />
    <${SecretField} label="Password" ...${bound(server, changeServer, "password")} />
  `;
  const serverUrl = html`<${TextField} label="URL of the mail server" required help="Each ${KEPT} stands for the secret that is saved." ...${bound(values, change, "mailUrl")} />`;
  const mail = html`
    ${values.mailUrl === null ? serverFields : serverUrl}
    <${TextField} label="Sender" required placeholder="Concord <concord@example.com>" ...${option("sender")} />
    <${TextField} label="Recipients" required help="With commas between" placeholder="ana@example.com" ...${option("recipients")} />
  `;
  return html`
    <${SelectField} label="Kind of channel" choices=${Object.entries(CHANNEL_KINDS)} ...${bound(values, change, "kind")} />
    ${kind === "email" ? mail : hook}
    ${(kind !== "slack" || options.ca_file) && html`<${TextField} label="Certificate authority" help="A PEM file on the server, for a private authority" ...${option("ca_file")} />`}
  `;
}

/** @param {FormProps & {channel?: SavedChannel}} props */
export function ChannelDialog({ objects, channel, ...dialog }) {
  const form = useForm({ name: channel?.name ?? "", ...channelValues(channel) });
  const { values, change } = form;
  const { name, options } = values;
  const statements = (/** @type {Reveal} */ reveal) => [channelStatement(name, values, channel, reveal)];
  const trial = {
    label: "Send a test",
    statement: `TEST CHANNEL ${identifier(name)}`,
    news: "the test message was delivered",
  };
  const describe = (/** @type {string} */ description) => change({ options: { ...options, description } });
  return html`<${SaveDialog} kind="channel" name=${name} isNew=${!channel} form=${form} statements=${statements} trial=${trial} ...${dialog}>
    <div class="fields">
      ${!channel && html`<${NameField} taken=${objects.channels} ...${bound(values, change, "name")} />`}
      <${TextField} label="Description" value=${options.description ?? ""} onValue=${describe} />
      <${ChannelFields} values=${values} change=${change} />
    </div>
  <//>`;
}
