// Names from the catalog, as a query must spell them.

import { identifier } from "../client/sql.js";

/** The reserved words that tables and columns are likeliest to be named. */
const RESERVED = /^(all|check|column|default|desc|end|from|group|limit|order|select|table|to|user|where)$/;

/** @param {string} name */
export function spelled(name) {
  return /^[a-z_][a-z0-9_]*$/.test(name) && !RESERVED.test(name) ? name : identifier(name);
}

/** @param {{path: string[]}} table */
export function tableName({ path }) {
  return path.map(spelled).join(".");
}
