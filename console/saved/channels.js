// The page of channels, and of the last messages that they were given.

import { HOME } from "../client/address.js";
import { sql } from "../client/api.js";
import { identifier } from "../client/sql.js";
import { Time } from "../ui/format.js";
import { Loaded, REFRESH_MS, useLoad } from "../ui/loading.js";
import { Badge } from "../ui/states.js";
import { Table } from "../ui/table.js";
import { html } from "../ui/view.js";
import { Card, Empty } from "../ui/widgets.js";
import { CHANNEL_KINDS, ChannelDialog } from "./channel-form.js";
import { Entry, ObjectsPage } from "./desk.js";
import { DropDialog } from "./dialogs.js";
import { perform } from "./statements.js";

const LAST_MESSAGES = `
  SELECT notification_id, created_at, channel, subject, run_id, status, attempts, last_error
  FROM concord.notifications ORDER BY notification_id DESC LIMIT 20`;
/** @type {Record<string, string[]>} The colour and the words for each status of a message. */
const DELIVERIES = { sent: ["pass", "Sent"], pending: ["queued", "Pending"], failed: ["error", "Not delivered"] };

/** @param {PageProps} props */
export function ChannelsPage({ caller }) {
  const about = "Where alerts go: Slack, mail, or a webhook.";
  const page = (/** @type {Desk} */ desk) => {
    const entries = desk.objects.channels.map(
      (channel) => html`<${Channel} key=${channel.name} channel=${channel} desk=${desk} />`,
    );
    const advice = desk.isAdmin
      ? "Add one, and then give a monitor an alert that notifies it."
      : "An admin can add one.";
    return entries.length > 0
      ? html`<${Card} title="Saved channels"><ul class="entries">${entries}</ul><//><${Messages} />`
      : html`<section class="card"><${Empty} title="There is no channel yet">${advice}<//></section>`;
  };
  return html`<${ObjectsPage} title="Channels" about=${about} caller=${caller} adding=${["Add a channel", ChannelDialog]}>${page}<//>`;
}

/** @param {{channel: SavedChannel, desk: Desk}} props */
function Channel({ channel, desk: { objects, isAdmin, open, act } }) {
  const { name, options, delivery_error: error } = channel;
  const alerts = objects.alerts.filter((alert) => alert.channels.includes(name)).map((alert) => alert.name);
  const test = async () => {
    await perform(`TEST CHANNEL ${identifier(name)}`);
    return [`channel "${name}" has delivered a test message`];
  };
  const actions = [
    ["Send a test", () => act(test)],
    ["Edit", () => open(ChannelDialog, { channel })],
    ["Drop", () => open(DropDialog, { kind: "channel", name })],
  ];
  return html`<${Entry}
    name=${name}
    beside=${html`<span class="muted">${CHANNEL_KINDS[options.kind]}</span>`}
    state=${error && html`<${Badge} state="error" label="Not delivered" /><p class="note">${error}</p>`}
    actions=${isAdmin ? actions : []}
  >
    ${options.description && html`<p>${options.description}</p>`}
    ${options.recipients && html`<p class="note">To ${options.recipients}</p>`}
    <p class="note">${alerts.length > 0 ? `Alerts: ${alerts.join(", ")}` : "No alert notifies it."}</p>
  <//>`;
}

function Messages() {
  const load = useLoad((signal) => sql(LAST_MESSAGES, signal), [], { every: REFRESH_MS });
  const outcome = (/** @type {SqlRow} */ { status, attempts, last_error: error }) => {
    // After a retry that succeeded, the error is that of an earlier attempt.
    const reason = status === "sent" && Number(attempts) > 1 ? null : error;
    const [tone, label] = DELIVERIES[status ?? ""];
    return html`<${Badge} state=${reason ? "error" : tone} label=${label} />
      ${reason && html`<p class="note">${reason}</p>`}`;
  };
  /** @type {TableColumn<SqlRow>[]} */
  const columns = [
    { title: "Delivery", cell: outcome },
    { title: "Channel", class: "subject", cell: (row) => row.channel },
    {
      title: "Message",
      class: "prose",
      cell: ({ run_id: runId, subject }) => (runId ? html`<a href="${HOME}/runs/${runId}">${subject}</a>` : subject),
    },
    { title: "Raised", class: "fit", cell: (row) => html`<${Time} at=${row.created_at} />` },
  ];
  const table = (/** @type {SqlRow[]} */ rows) =>
    rows.length > 0
      ? html`<${Table} label="Last messages" columns=${columns} rows=${rows} />`
      : html`<p class="muted">None has been sent.</p>`;
  return html`<${Card} title="Last messages" class="stacked"><${Loaded} load=${load}>${table}<//><//>`;
}
