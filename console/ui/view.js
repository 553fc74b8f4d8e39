// Preact and htm, which every page is written with. Invariant: a string is always text, and never markup.
//
// htm drops white space that holds a line break, so keep a sentence and the values in it on one line.

import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export { render } from "../vendor/preact.js";
export {
  useEffect,
  useErrorBoundary,
  useId,
  useLayoutEffect,
  useMemo,
  useRef,
  useState,
} from "../vendor/preact-hooks.js";

/** @type {(strings: TemplateStringsArray, ...values: unknown[]) => View} */
export const html = htm.bind(h);
