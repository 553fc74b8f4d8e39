// CodeMirror, set up for Concord's SQL. Only the SQL page loads it.

import {
  EditorView,
  HighlightStyle,
  acceptCompletion,
  autocompletion,
  bracketMatching,
  closeBrackets,
  closeBracketsKeymap,
  defaultKeymap,
  history,
  historyKeymap,
  keymap,
  lineNumbers,
  placeholder,
  syntaxHighlighting,
  tags,
} from "../vendor/codemirror.js";
import { DIALECT, catalogSources, completeKeywords } from "./completion.js";

const COLOURS = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--accent)", fontWeight: "600" },
  { tag: tags.string, color: "light-dark(#0a6b6b, #5fd0c6)" },
  { tag: [tags.number, tags.bool, tags.null], color: "light-dark(#a85400, #f7b061)" },
  { tag: tags.comment, color: "var(--muted)", fontStyle: "italic" },
]);

const THEME = EditorView.theme({
  "&": { color: "var(--ink)", font: "13px/1.6 var(--mono)", maxHeight: "50vh" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "inherit", lineHeight: "inherit", overflow: "auto" },
  ".cm-content, .cm-gutter": { minHeight: "160px" },
  "& .cm-content": { caretColor: "var(--ink)", padding: "8px 0" },
  "& .cm-gutters": { background: "var(--tint)", borderColor: "var(--line)", color: "var(--muted)" },
  "& .cm-placeholder": { color: "var(--muted)" },
  "& .cm-tooltip": { background: "var(--card)", border: "1px solid var(--edge)", borderRadius: "6px" },
  "& .cm-tooltip.cm-tooltip-autocomplete > ul": { fontFamily: "inherit" },
  "& .cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "2px 10px" },
  "& .cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--accent)", color: "var(--on-colour)" },
  "& .cm-completionInfo": { font: "12.5px/1.5 system-ui, sans-serif" },
});

/**
 * Replaces a selection by what is typed. Chromium would carry the old text's colour over as an inline style, which the
 * content security policy forbids.
 * @param {InputEvent} event
 * @param {EditorView} view
 */
function typeOverSelection({ inputType, data }, view) {
  if (inputType !== "insertText" || data === null || view.state.selection.main.empty) return false;
  view.dispatch(view.state.replaceSelection(data), { scrollIntoView: true, userEvent: "input.type" });
  return true;
}

/** @typedef {ReturnType<typeof createEditor>} Editor */

/**
 * @param {HTMLElement} host
 * @param {{text: string, onText: (text: string) => void, onRun: () => void}} settings
 */
export function createEditor(host, { text, onText, onRun }) {
  /** @type {import("./completion.js").Source[]} */
  let sources = [];
  const fromCatalog = [0, 1].map(
    (at) => (/** @type {import("./completion.js").Context} */ context) => sources[at]?.(context) ?? null,
  );
  const run = () => {
    onRun();
    return true;
  };
  // In a shadow root the styles go in as objects. The content security policy forbids a `style` element.
  const root = host.attachShadow({ mode: "open" });
  const view = new EditorView({
    doc: text,
    root,
    parent: root,
    extensions: [
      DIALECT.language,
      THEME,
      syntaxHighlighting(COLOURS),
      lineNumbers(),
      history(),
      bracketMatching(),
      closeBrackets(),
      autocompletion({ override: [...fromCatalog, completeKeywords], icons: false }),
      placeholder("SELECT * FROM …"),
      keymap.of([
        { key: "Mod-Enter", run },
        { key: "Tab", run: acceptCompletion },
        ...closeBracketsKeymap,
        ...defaultKeymap,
        ...historyKeymap,
      ]),
      EditorView.domEventHandlers({ beforeinput: typeOverSelection }),
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": "SQL", tabindex: "0" }),
      EditorView.updateListener.of((update) => update.docChanged && onText(update.state.doc.toString())),
    ],
  });
  view.dispatch({ selection: { anchor: view.state.doc.length } });
  view.focus();
  return {
    /** The text that is selected, or else all of it. */
    script() {
      const { from, to, empty } = view.state.selection.main;
      return empty ? view.state.doc.toString() : view.state.sliceDoc(from, to);
    },
    /** @param {string} statement It is put after what is there, and selected. */
    append(statement) {
      const before = view.state.doc.toString();
      const gap = before.trim() === "" ? "" : /;\s*$/.test(before) ? "\n" : ";\n";
      const anchor = before.length + gap.length;
      const selection = { anchor, head: anchor + statement.length };
      view.dispatch({ changes: { from: before.length, insert: gap + statement }, selection, scrollIntoView: true });
      view.focus();
    },
    /** @param {Catalog} catalog */
    setCatalog(catalog) {
      sources = catalogSources(catalog);
    },
    destroy: () => view.destroy(),
  };
}
