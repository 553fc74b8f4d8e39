// What the editor offers: tables and their columns, the checks and their options, and keywords.

import {
  PostgreSQL,
  SQLDialect,
  keywordCompletionSource,
  schemaCompletionSource,
  syntaxTree,
} from "../vendor/codemirror.js";
import { spelled, tableName } from "./names.js";

/** @typedef {import("@codemirror/autocomplete").CompletionContext} Context */
/** @typedef {import("@codemirror/autocomplete").CompletionResult} Offer */
/** @typedef {import("@codemirror/autocomplete").CompletionSource} Source */

/** PostgreSQL's own list has hundreds of words, such as `name` and `value`, which would bury the columns. */
const KEYWORDS = `
  alert all alter and any array as asc between by cancel cascade case cast channel check create cross desc disable
  distinct drop else enable end except exists explain filter first from full group having if ilike in inner intersect
  is join last lateral left like limit monitor not notify nulls offset on or order outer over pair partition password
  reconcile recursive replace reset right role run schedule select set show source start stop temporary test then to
  union user using values view when where window with`;

export const DIALECT = SQLDialect.define({ ...PostgreSQL.spec, keywords: KEYWORDS.trim().replace(/\s+/g, " ") });

export const completeKeywords = keywordCompletionSource(DIALECT, true);

/**
 * @param {Catalog} catalog
 * @returns {Source[]}
 */
export function catalogSources(catalog) {
  const byPath = Object.fromEntries(
    catalog.tables.map(({ path, columns }) => [path.map((step) => step.replaceAll(".", "\\.")).join("."), columns]),
  );
  const byDots = schemaCompletionSource({ dialect: DIALECT, schema: byPath });
  return [
    (context) => (nodeAt(context).name === "String" ? completeSide(context, catalog) : byDots(context)),
    (context) => completeWord(context, catalog),
  ];
}

/** @param {Context} context */
function nodeAt({ state, pos }) {
  return syntaxTree(state).resolveInner(pos, -1);
}

/**
 * The check in whose brackets the cursor is.
 * @param {Context} context
 * @param {Catalog} catalog
 */
function checkAround(context, { functions }) {
  for (let node = nodeAt(context); node.parent; node = node.parent) {
    const before = node.name === "Parens" && node.prevSibling;
    const name = before && context.state.sliceDoc(before.from, before.to).toLowerCase();
    const found = functions.find((check) => check.name === name);
    if (found) return found;
  }
  return undefined;
}

/**
 * The name of a table, in a string that is a side of a check.
 * @param {Context} context
 * @param {Catalog} catalog
 * @returns {Offer | null}
 */
function completeSide(context, catalog) {
  const string = nodeAt(context);
  const isSide = /[([,]\s*$/.test(context.state.sliceDoc(Math.max(0, string.from - 80), string.from));
  const typed = context.state.sliceDoc(string.from + 1, context.pos);
  if (!isSide || typed.includes("'") || !checkAround(context, catalog)) return null;
  const sides = catalog.tables.filter(({ path }) => path[0] !== "concord");
  const options = sides.map(({ path }) => {
    const name = path.map((step) => (step.includes(".") ? spelled(step) : step)).join(".");
    return { label: name, apply: name.replaceAll("'", "''"), type: "type" };
  });
  return { from: string.from + 1, options, validFor: /^[^']*$/ };
}

/**
 * A check, one of its options, or a column of a table or check that the statement names.
 * @param {Context} context
 * @param {Catalog} catalog
 * @returns {Offer | null}
 */
function completeWord(context, catalog) {
  const word = context.matchBefore(/[\w.]*/);
  const node = nodeAt(context);
  if (!word || word.text.includes(".") || /String|Comment|Quoted/.test(node.name)) return null;
  if (word.text === "" && !context.explicit) return null;
  const offer = (/** @type {Offer["options"]} */ options) => ({ from: word.from, options, validFor: /^\w*$/ });
  const check = checkAround(context, catalog);
  if (check) {
    return offer(
      check.options.map((label) => ({
        label,
        apply: `${label} => `,
        info: catalog.options[label],
        type: "property",
        boost: 2,
      })),
    );
  }
  let statement = node;
  while (statement.parent && statement.name !== "Statement") statement = statement.parent;
  const text = context.state.sliceDoc(statement.from, statement.to).toLowerCase();
  const named = [
    ...catalog.tables.filter((table) => text.includes(tableName(table).toLowerCase())),
    ...catalog.functions.filter(({ name }) => text.includes(name)),
  ];
  const columns = new Set(named.flatMap((each) => each.columns));
  return offer([
    ...Array.from(columns, (label) => ({ label, apply: spelled(label), type: "property", boost: 1 })),
    ...catalog.functions.map(({ name, help }) => ({ label: name, info: help, type: "function" })),
  ]);
}
