// The page of users, and the dialog that makes and edits one.

import { call } from "../client/api.js";
import { identifier, literal } from "../client/sql.js";
import { SelectField } from "../ui/fields.js";
import { sentence } from "../ui/format.js";
import { html } from "../ui/view.js";
import { Card, Empty } from "../ui/widgets.js";
import { Entry, ObjectsPage } from "./desk.js";
import { DropDialog, NameField, SaveDialog, SecretField, bound, useForm } from "./dialogs.js";
import { isPlaceholder } from "./statements.js";

/** @type {Record<string, string>} */
const ROLES = {
  reader: "Runs checks and queries, and reads the history.",
  admin: "Also changes all that is saved, and reads the server's files.",
};

/** @param {PageProps} props */
export function UsersPage({ caller }) {
  const NewUser = (/** @type {FormProps} */ props) => html`<${UserDialog} caller=${caller} ...${props} />`;
  const page = (/** @type {Desk} */ { objects, isAdmin, open }) => {
    const entry = (/** @type {SavedUser} */ user) => {
      const isCaller = user.name === caller.user;
      const warning = isCaller ? "This is you. You will be logged out." : "Their open sessions stop working at once.";
      const actions = [
        ["Edit", () => open(UserDialog, { user, caller })],
        ["Drop", () => open(DropDialog, { kind: "user", name: user.name, warning })],
      ];
      const beside = html`<span class="muted">${sentence(user.role)}${isCaller && " (you)"}</span>`;
      return html`<${Entry} key=${user.name} name=${user.name} beside=${beside} actions=${isAdmin ? actions : []}>
        <p class="note">${ROLES[user.role]}</p>
      <//>`;
    };
    const advice = "Until there is one, only the account that runs the server can connect, and it needs no password.";
    return objects.users.length > 0
      ? html`<${Card} title="Who may log in"><ul class="entries">${objects.users.map(entry)}</ul><//>`
      : html`<section class="card"><${Empty} title="There is no user yet">${advice}<//></section>`;
  };
  const about = "The logins of this console, of the API, and of the Postgres and Flight ports.";
  return html`<${ObjectsPage} title="Users" about=${about} caller=${caller} adding=${["Add a user", NewUser]}>${page}<//>`;
}

/** @param {FormProps & {user?: SavedUser, caller: Caller}} props */
function UserDialog({ objects, user, caller, onSaved, onClose }) {
  const isOnlyAdmin = objects.users.every((other) => other.role !== "admin" || other.name === user?.name);
  const form = useForm({
    name: user?.name ?? "",
    role: user?.role ?? (isOnlyAdmin ? "admin" : "reader"),
    password: "",
    again: "",
  });
  const { values, change } = form;
  const { name, role, password, again } = values;
  const statements = (/** @type {Reveal} */ reveal) => [
    `${user ? "ALTER" : "CREATE"} USER ${identifier(name)}${password && ` PASSWORD ${literal(reveal(password))}`} ROLE ${role}`,
  ];
  const isFirst = objects.users.length === 0;
  const logInAgain = async (/** @type {string[]} */ news) => {
    // The first user, or a new password, ends this login. If this one fails too, the console asks for another.
    if (password && !isPlaceholder(password))
      await call("POST", "/session", { body: { user: name, password } }).catch(() => null);
    onSaved(news);
    dispatchEvent(new Event("logged-out"));
  };
  const roles = Object.keys(ROLES).map((key) => [key, sentence(key)]);
  const roleHelp = isOnlyAdmin ? "There must be an admin, and there is no other." : ROLES[role];
  const pattern = password.replace(/[$()*+.?[\\\]^{|}/]/g, "\\$&");
  return html`<${SaveDialog}
    kind="user"
    name=${name}
    isNew=${!user}
    form=${form}
    statements=${statements}
    onSaved=${isFirst || name === caller.user ? logInAgain : onSaved}
    onClose=${onClose}
  >
    ${isFirst && html`<p class="notice">From now on, every client must log in. You will be logged in as this user.</p>`}
    <div class="fields">
      ${!user && html`<${NameField} taken=${objects.users} ...${bound(values, change, "name")} />`}
      <${SelectField} label="Role" choices=${roles} help=${roleHelp} disabled=${isOnlyAdmin} ...${bound(values, change, "role")} />
    </div>
    <div class="fields">
      <${SecretField} label="Password" required=${!user} help=${user && "Leave it empty to keep the one they have."} ...${bound(values, change, "password")} />
      <${SecretField} label="Password again" required=${password !== ""} pattern=${pattern} title="The same password" help=${again && again !== password && "The two differ."} ...${bound(values, change, "again")} />
    </div>
  <//>`;
}
