// Data that a page loads, and keeps up to date. Invariant: what could not be refreshed is not shown as current.

import { forUser } from "./action.js";
import { Time } from "./format.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "./view.js";
import { Button, Problem } from "./widgets.js";

/** How often a page that shows the server's state asks for it again. */
export const REFRESH_MS = 3000;
/** A refresh that has had no answer for this long leaves its value out of date. */
const LATE_SECONDS = 15;

/**
 * @template Value
 * @typedef {object} Load
 * @property {Value | undefined} value The last that came. It stays while the next is on its way.
 * @property {Error | null} error
 * @property {string | null} loadedAt When `value` came.
 * @property {boolean} isLoading Whether the inputs have had no answer yet. A refresh does not count.
 * @property {() => void} reload
 */

/**
 * Calls `load` at first and whenever one of `inputs` changes, and cancels the call before.
 * @template Value
 * @param {(signal: AbortSignal) => Promise<Value>} load
 * @param {unknown[]} inputs
 * @param {object} [timing]
 * @param {number | ((value: Value | undefined) => number | null)} [timing.every] Milliseconds from one answer to the
 *   next call, while the page is in view.
 * @param {number} [timing.delay] Milliseconds to wait first, for inputs that are being typed.
 * @returns {Load<Value>}
 */
export function useLoad(load, inputs, { every, delay = 0 } = {}) {
  const [reloads, setReloads] = useState(0);
  const request = useMemo(() => ({}), inputs);
  const answered = useRef(/** @type {object | null} */ (null));
  const [state, setState] = useState(
    /** @type {Pick<Load<Value>, "value" | "error" | "loadedAt">} */ ({
      value: undefined,
      error: null,
      loadedAt: null,
    }),
  );
  useLayoutEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    const follow = async () => {
      // A value of other inputs must not outlast an error.
      let { value, loadedAt } = answered.current === request ? state : { value: undefined, loadedAt: null };
      if (delay > 0) await pause(delay);
      while (!signal.aborted) {
        let error = null;
        const late = { value, loadedAt, error: noAnswer() };
        const isRefresh = every !== undefined && value !== undefined;
        const alarm = setTimeout(() => isRefresh && !signal.aborted && setState(late), LATE_SECONDS * 1000);
        try {
          value = await load(signal);
          loadedAt = new Date().toISOString();
        } catch (thrown) {
          error = forUser(thrown);
        }
        clearTimeout(alarm);
        if (signal.aborted) return;
        answered.current = request;
        setState({ value, error, loadedAt });
        const wait = typeof every === "function" ? every(value) : every;
        if (!wait) return;
        await pause(wait);
        await inView(signal);
      }
    };
    void follow();
    return () => controller.abort();
  }, [request, reloads]);
  const isLoading = answered.current !== request;
  return { ...state, error: isLoading ? null : state.error, isLoading, reload: () => setReloads((n) => n + 1) };
}

/**
 * Draws the value of a load, or its error. A value that could not be refreshed is drawn without colour.
 * @template Value
 * @param {{load: Load<Value>, children: (value: Value) => View}} props
 */
export function Loaded({ load: { value, error, loadedAt, isLoading, reload }, children }) {
  const isStale = error !== null && value !== undefined;
  return html`<div class="stack loaded ${isStale ? "stale" : ""}" aria-busy=${isLoading || undefined}>
    <${Problem} error=${error}>
      ${isStale && html`<p>What is below is as of <${Time} at=${loadedAt} />, and may no longer be true.</p>`}
      <${Button} class="small" onClick=${reload}>Try again<//>
    <//>
    ${value !== undefined && children(value)}
  </div>`;
}

function noAnswer() {
  return new Error(`there has been no answer for over ${LATE_SECONDS} seconds`);
}

/** @param {number} milliseconds */
function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Waits until the page can be seen.
 * @param {AbortSignal} signal
 */
async function inView(signal) {
  if (!document.hidden) return;
  await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
}
