// The frame: the bar, the login, and the page of each address.

import { HOME, go } from "../client/address.js";
import { call, get } from "../client/api.js";
import { forget, recall, remember } from "../client/memory.js";
import { forUser, useAction } from "../ui/action.js";
import { Loaded, useLoad } from "../ui/loading.js";
import { html, render, useErrorBoundary, useLayoutEffect, useState } from "../ui/view.js";
import { Button, Empty, Problem } from "../ui/widgets.js";
import { LoginPage } from "./login.js";
import { ROUTES } from "./routes.js";

function Console() {
  const [visits, setVisits] = useState(0);
  const [logins, setLogins] = useState(0);
  const askWhoCalls = () => setLogins((count) => count + 1);
  const session = useLoad(readSession, [logins]);
  useLayoutEffect(() => {
    addEventListener("popstate", () => setVisits((count) => count + 1));
    addEventListener("logged-out", askWhoCalls);
  }, []);

  const caller = session.isLoading ? undefined : session.value;
  const path = location.pathname.slice(HOME.length).split("/").filter(Boolean).map(decoded);
  if (path.length === 0) path.push(ROUTES[0].paths[0]);
  const route = ROUTES.find(({ paths }) => paths.includes(path[0]));
  let page = html`<${Loaded} load=${{ ...session, value: undefined }} />`;
  if (caller?.user === null) page = html`<${LoginPage} onLogin=${askWhoCalls} />`;
  else if (caller) page = html`<${Page} key=${visits} route=${route} path=${path} caller=${caller} />`;
  return html`
    <${Bar} caller=${caller} current=${route} onLogout=${askWhoCalls} />
    <main tabindex="-1">${page}</main>
  `;
}

/**
 * Asks who is logged in. What another user left in this tab is forgotten.
 * @param {AbortSignal} signal
 * @returns {Promise<Caller>}
 */
async function readSession(signal) {
  const caller = await get("/session", {}, signal);
  if (caller.user !== null && caller.user !== recall("user")) {
    forget();
    remember("user", caller.user);
  }
  return caller;
}

/** @param {PageProps & {route?: Route}} props */
function Page({ route, path, caller }) {
  const [crash] = useErrorBoundary((error) => void forUser(error));
  useLayoutEffect(() => {
    document.title = `${route?.title ?? "Not found"} · Concord`;
    scrollTo(0, 0);
    document.querySelector("main")?.focus({ preventScroll: true });
  }, []);
  if (crash) return html`<${Crash} error=${crash} />`;
  if (!route) return html`<${Empty} title="There is no such page"><a href=${HOME}>Compare two tables</a><//>`;
  return html`<${route.page} path=${path} caller=${caller} />`;
}

/**
 * What stands in place of a page that failed while it was drawn.
 * @param {{error: unknown}} props
 */
function Crash({ error }) {
  return html`<${Problem} error=${new Error("the console could not draw this page")}>
    <p>This is a fault in the console, and says nothing about your data. If it comes again, report it with this line:</p>
    <p><code>${String(error)}</code></p>
    <${Button} class="small" onClick=${() => location.reload()}>Reload the page<//>
  <//>`;
}

/** @param {{caller?: Caller, current?: Route, onLogout: () => void}} props */
function Bar({ caller, current, onLogout }) {
  const logOut = useAction(async () => {
    await call("DELETE", "/session");
    forget();
    history.replaceState(null, "", location.pathname);
    onLogout();
  });
  const offered = ROUTES.filter((route) => !route.under && (caller?.role === "admin" || !route.isForAdmins));
  const currentPath = current?.under ?? current?.paths[0];
  const link = (/** @type {Route} */ { title, paths: [path] }) =>
    html`<a href="${HOME}/${path}" aria-current=${path === currentPath ? "page" : undefined}>${title}</a>`;
  const account = html`
    <span><span class="user" title=${caller?.user}>${caller?.user}</span> (${caller?.role})</span>
    <${Button} class="small" onClick=${logOut.run}>Log out<//>
  `;
  return html`<header class="bar-top">
    <${Button} class="skip" onClick=${() => document.querySelector("main")?.focus()}>Skip to the page<//>
    <a class="brand" href=${HOME} title="Concord ${caller?.version ?? ""}">
      <img src="/console/icon.svg" alt="" width="24" height="24" />Concord
    </a>
    ${caller?.user && html`<nav aria-label="Tabs">${offered.map(link)}</nav>`}
    <div class="account">${caller?.logins && caller.user && account}</div>
    <${Problem} error=${logOut.error} />
  </header>`;
}

/** @param {string} step A step of the address, which may have been typed wrongly. */
function decoded(step) {
  try {
    return decodeURIComponent(step);
  } catch {
    return step;
  }
}

/** @param {MouseEvent} event */
function followLink(event) {
  const href = event.target instanceof Element ? event.target.closest("a")?.getAttribute("href") : null;
  if (!href?.startsWith(HOME) || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(href);
}

addEventListener("click", followLink);
document.body.replaceChildren();
render(html`<${Console} />`, document.body);
