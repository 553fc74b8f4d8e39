// The form for a server that has users.

import { call } from "../client/api.js";
import { useAction } from "../ui/action.js";
import { TextField } from "../ui/fields.js";
import { html, useLayoutEffect, useState } from "../ui/view.js";
import { Problem } from "../ui/widgets.js";

/** @param {{onLogin: () => void}} props */
export function LoginPage({ onLogin }) {
  const [user, setUser] = useState("");
  const [password, setPassword] = useState("");
  const logIn = useAction(() => call("POST", "/session", { body: { user, password } }).then(onLogin));
  useLayoutEffect(() => {
    document.title = "Log in · Concord";
    document.querySelector("input")?.focus();
  }, []);
  return html`<form class="card login" onSubmit=${logIn.run}>
    <h1>Log in to Concord</h1>
    <p class="muted">With the name and password that you use in a SQL client.</p>
    <${TextField} label="User" value=${user} onValue=${setUser} autocomplete="username" autocapitalize="none" required />
    <${TextField} label="Password" value=${password} onValue=${setPassword}
      type="password" autocomplete="current-password" required />
    <${Problem} error=${logIn.error} />
    <button class="button primary">Log in</button>
  </form>`;
}
