// The address of the page: links, going to one, and the state that a page keeps in its query.

import { useState } from "../ui/view.js";

export const HOME = "/data-quality/reconciliation";

/**
 * @param {Record<string, string | number | null | undefined>} query Those with no value are left out.
 */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length > 0 ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/**
 * Goes to a page of the console, which is drawn anew.
 * @param {string} url
 */
export function go(url) {
  history.pushState(null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

/**
 * Changes the address of the page, and does not draw it anew.
 * @param {string | URL} url
 * @param {unknown} state What the browser keeps with this entry of its history.
 */
export function replaceAddress(url, state) {
  try {
    history.replaceState(state, "", url);
  } catch {
    // Safari refuses when a key is held down. The next change brings the address up to date.
  }
}

/**
 * State that is kept in the query, so that it outlasts a reload and the Back button, and can be sent as a link.
 * @template {Record<string, string>} State
 * @param {State} defaults Every name, with the value that is left out of the address.
 * @returns {[State, (changes: Partial<State>) => void]}
 */
export function useQuery(defaults) {
  const read = () => {
    const query = new URLSearchParams(location.search);
    const entries = Object.entries(defaults).map(([name, value]) => [name, query.get(name) ?? value]);
    return /** @type {State} */ (Object.fromEntries(entries));
  };
  const [state, setState] = useState(read);
  const change = (/** @type {Partial<State>} */ changes) => {
    const url = new URL(location.href);
    for (const [name, value] of Object.entries(changes)) {
      if (value === undefined || value === defaults[name]) url.searchParams.delete(name);
      else url.searchParams.set(name, value);
    }
    replaceAddress(url, history.state);
    setState((last) => ({ ...last, ...changes }));
  };
  return [state, change];
}
