// Work that a click or a form starts.

import { useRef, useState } from "./view.js";

/**
 * Gives `run`, which does `work` unless it is already under way, and the error that it last ended in.
 * @template {unknown[]} Arguments
 * @param {(...given: Arguments) => Promise<unknown>} work
 */
export function useAction(work) {
  const [state, setState] = useState({ isBusy: false, error: /** @type {Error | null} */ (null) });
  const isUnderWay = useRef(false);
  const run = async (/** @type {Arguments} */ ...given) => {
    if (given[0] instanceof Event) given[0].preventDefault();
    if (isUnderWay.current) return;
    isUnderWay.current = true;
    setState({ isBusy: true, error: null });
    const error = await work(...given).then(() => null, forUser);
    isUnderWay.current = false;
    setState({ isBusy: false, error });
  };
  return { ...state, run };
}

/**
 * What was thrown, as an error to show. One that has no `advice` is a fault of the console, and is logged too.
 * @param {unknown} thrown
 */
export function forUser(thrown) {
  const error = thrown instanceof Error ? thrown : new Error(String(thrown));
  if (!("advice" in error) && error.name !== "AbortError") reportError(error);
  return error;
}
