// The kinds of run that the form starts.

import { HOME } from "../client/address.js";

/**
 * @typedef {object} Mode
 * @property {string} label
 * @property {string} about
 * @property {string} action The label of the button that starts it.
 * @property {string[]} [leading] The options that its form leads with.
 * @property {boolean} [isKeyless] It does not pair rows.
 */

/** @type {Record<string, Mode>} */
export const MODES = {
  "row-level": {
    label: "Row-level",
    about: "Which rows are missing, extra or changed, and why.",
    action: "Run row-level diff",
  },
  "column-level": {
    label: "Column-level",
    about: "Which columns differ, by a hash of each. If any does, also in which rows.",
    action: "Run column-level diff",
  },
  deep: {
    label: "Deep diff",
    about: "The differing rows with all their values, and the statistics of every column.",
    action: "Run deep diff",
  },
  metric: {
    label: "Metric",
    about: "One figure of both sides, such as a sum.",
    action: "Run metric check",
    leading: ["metric", "column_name", "group_by", "source_sql", "target_sql"],
    isKeyless: true,
  },
  schema: {
    label: "Schema",
    about: "Whether each column has a partner of a matching type.",
    action: "Run schema check",
    leading: ["equivalent_types"],
    isKeyless: true,
  },
  structure: {
    label: "Structure",
    about: "Whether the target has the source's keys, indexes, constraints, defaults and sequences.",
    action: "Run structure check",
    leading: ["equivalent_types"],
    isKeyless: true,
  },
  profile: {
    label: "Profile",
    about: "Statistics of every column on both sides.",
    action: "Run profile check",
    isKeyless: true,
  },
  rules: {
    label: "Rules",
    about: "Comparisons between a source column and a target column, row by row.",
    action: "Run rules check",
  },
  keys: { label: "Keys", about: "Which keys are missing or extra. No other column is read.", action: "Run keys check" },
  all: {
    label: "All tables",
    about: "Every table of two sources or schemas.",
    action: "Run all tables",
    leading: ["checks", "tables", "ignore_tables", "table_mapping", "ignore_columns", "mask_columns", "filter"],
  },
  cutover: {
    label: "Cutover",
    about: "Whether it is safe to switch to the target: its rows, its structure and its replication.",
    action: "Run cutover check",
    leading: ["tables", "ignore_tables", "table_mapping", "mask_columns", "recheck"],
  },
};

/**
 * Whether a mode is one of the three that list differing rows.
 * @param {string} mode
 */
export function isDiff(mode) {
  return ["row-level", "column-level", "deep"].includes(mode);
}

/**
 * Whether a mode takes two sources or schemas, and not two tables.
 * @param {string} mode
 */
export function takesSchemas(mode) {
  return mode === "all" || mode === "cutover";
}

/**
 * The path of a mode, both in the API and in the console.
 * @param {string} mode
 */
export function routeFor(mode) {
  return isDiff(mode) ? mode : `checks/${mode}`;
}

/** @param {string} mode */
export function formAddress(mode) {
  return `${HOME}/${routeFor(mode)}`;
}
