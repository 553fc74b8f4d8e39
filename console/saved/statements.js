// Writes and runs the statements that make and change saved objects.

import { call } from "../client/api.js";
import { identifier, literal } from "../client/sql.js";

/** What the server shows in place of a secret. In `ALTER`, it stands for the one that is saved. */
export const KEPT = "***";
const PLACEHOLDER = /^\$\{(env|file):[^}]*\}$/;

/** @type {Reveal} */
export const asTyped = (secret) => secret;

/** @type {Reveal} */
export const asDots = (secret) => (secret === KEPT || isPlaceholder(secret) ? secret : "••••••");

/** @param {string} text Such as `${env:NAME}`, which names a secret and is none. */
export function isPlaceholder(text) {
  return PLACEHOLDER.test(text);
}

/** @param {string} name An option's, or a URL parameter's. */
export function namesSecret(name) {
  return /pass|pwd|secret|token|key|sig/i.test(name) && !/(file|_format)$/i.test(name);
}

/**
 * A URL that was typed whole, with its password and its secret parameters passed through `reveal`.
 * @param {string} url
 * @param {Reveal} reveal
 */
export function withSecrets(url, reveal) {
  return url
    .replace(/(:\/\/[^/:@$]*:|^jdbc:oracle:\w+:[^/@]+\/)(.+)@/, (_, start, password) => `${start}${reveal(password)}@`)
    .replace(/([\w.]+) *= *('[^']*'|\{[^}]*\}|[^&; ]+)/g, (whole, name, value) =>
      namesSecret(name) ? whole.slice(0, -value.length) + reveal(value) : whole,
    );
}

/**
 * Runs statements all or nothing, and gives their notices.
 * @param {string[]} statements
 * @param {{isDryRun?: boolean, signal?: AbortSignal}} [extras]
 * @returns {Promise<string[]>}
 */
export async function saveAll(statements, { isDryRun = false, signal } = {}) {
  const body = { sql: statements.join(";\n\n"), dry_run: isDryRun };
  return (await call("POST", "/objects", { body, signal })).notices;
}

/**
 * Runs one statement that is no definition, such as `TEST CHANNEL`, and gives its notices.
 * @param {string} statement
 * @param {AbortSignal} [signal]
 * @returns {Promise<string[]>}
 */
export async function perform(statement, signal) {
  return (await call("POST", "/sql", { body: { sql: statement }, signal })).notices;
}

/**
 * The settings that are not blank.
 * @param {Settings} settings
 * @returns {Settings}
 */
export function filledIn(settings) {
  return Object.fromEntries(Object.entries(settings).filter(([, value]) => value.trim() !== ""));
}

/**
 * `WITH (…)` or `SET (…)` on a line of its own, or nothing if there is no option.
 * @param {"WITH" | "SET"} word
 * @param {Settings} options
 * @param {Reveal} [reveal]
 */
export function optionClause(word, options, reveal = asTyped) {
  const written = (/** @type {[string, string]} */ [name, value]) => {
    const shown = namesSecret(name) ? reveal(value) : value.includes("://") ? withSecrets(value, reveal) : value;
    return `${optionName(name)} = ${literal(shown)}`;
  };
  const items = Object.entries(options).map(written);
  return items.length > 0 ? `\n  ${word} (${items.join(", ")})` : "";
}

/** @param {string} name */
function optionName(name) {
  return /^[a-z_]+$/.test(name) ? name : identifier(name);
}

/**
 * The options that are new or have another value.
 * @param {Settings} before
 * @param {Settings} after
 * @returns {Settings}
 */
export function changedOptions(before, after) {
  return Object.fromEntries(Object.entries(after).filter(([name, value]) => before[name] !== value));
}

/**
 * `CREATE` for a new source or channel, and else an `ALTER` that names no secret which stays.
 * @param {"SOURCE" | "CHANNEL"} kind
 * @param {{name: string, url: string, options: Settings}} wanted Its URL has been through `reveal`.
 * @param {{options: Settings} | undefined} saved
 * @param {Reveal} reveal
 */
export function defineByUrl(kind, { name, url, options }, saved, reveal) {
  const head = `${kind} ${identifier(name)} FROM ${literal(url)}`;
  if (!saved) return `CREATE ${head}${optionClause("WITH", options, reveal)}`;
  const dropped = Object.keys(saved.options).filter((option) => !Object.hasOwn(options, option));
  const reset = dropped.length > 0 ? `\n  RESET (${dropped.map(optionName).join(", ")})` : "";
  return `ALTER ${head}${optionClause("SET", changedOptions(saved.options, options), reveal)}${reset}`;
}

/**
 * SQL that a user typed, ready to have more after it.
 * @param {string} text
 */
export function embedded(text) {
  const trimmed = text.trim().replace(/;+$/, "");
  return /--[^\n]*$/.test(trimmed) ? `${trimmed}\n` : trimmed;
}

/**
 * `wanted`, with a number after it if an object has that name.
 * @param {string} wanted
 * @param {{name: string}[]} taken
 */
export function freeName(wanted, taken) {
  let name = wanted;
  for (let number = 2; taken.some((object) => object.name === name); number++) name = `${wanted}_${number}`;
  return name;
}
