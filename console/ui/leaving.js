// Keeps a reload or a closed tab from losing what was typed.

import { useLayoutEffect } from "./view.js";

/** @param {boolean} hasUnsaved While it is true, the browser asks before it leaves the console. */
export function useLeaveWarning(hasUnsaved) {
  useLayoutEffect(() => {
    const warn = (/** @type {Event} */ event) => event.preventDefault();
    if (hasUnsaved) addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [hasUnsaved]);
}
