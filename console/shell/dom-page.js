// Shows a page that builds its elements with dom.js.

import { problem } from "../api.js";
import { fill } from "../dom.js";
import { html, useLayoutEffect, useRef } from "../ui/view.js";

/** @param {(visit: Visit) => Promise<Child>} build */
export function domPage(build) {
  return (/** @type {PageProps} */ { path, caller }) => {
    const place = useRef(/** @type {HTMLElement | null} */ (null));
    useLayoutEffect(() => {
      const leaving = new AbortController();
      const visit = { path, caller, query: new URLSearchParams(location.search), signal: leaving.signal };
      const show = (/** @type {Child} */ content) => {
        place.current?.removeAttribute("aria-busy");
        if (place.current) fill(place.current, content);
      };
      void build(visit).catch(problem).then(show);
      return () => leaving.abort();
    }, []);
    return html`<div class="stack" aria-busy="true" ref=${place} />`;
  };
}
