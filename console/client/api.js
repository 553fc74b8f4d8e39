// Calls the server.

import { HOME, go, queryString } from "./address.js";

/** An error that the server gave, or that is the user's to mend. */
export class ApiError extends Error {
  /** @param {{code?: string, message: string, detail?: string | null, hint?: string | null}} cause */
  constructor({ code, message, detail, hint }) {
    super(message);
    /** The SQLSTATE. There is none unless the server gave the error. */
    this.code = code;
    this.advice = [detail, hint].flatMap((line) => line || []);
  }
}

/**
 * @param {string} method
 * @param {string} path
 * @param {{body?: unknown, signal?: AbortSignal}} [extras]
 * @returns {Promise<any>}
 */
export async function call(method, path, { body, signal } = {}) {
  const headers = { "Content-Type": "application/json", "X-Requested-With": "console", Prefer: "respond-async" };
  const sent = fetch(path, { method, headers, body: body === undefined ? null : JSON.stringify(body), signal });
  const response = await sent.catch((cause) => {
    const hint = "Check that concord serve is running, then try again.";
    throw signal?.aborted ? cause : new ApiError({ message: "the server did not answer", hint });
  });
  if (response.status === 401 && path !== "/session") dispatchEvent(new Event("logged-out"));
  if (response.ok) return response.status === 204 ? null : response.json();
  const failure = await response.json().catch(() => null);
  throw new ApiError(failure?.error ?? { message: `the server answered with status ${response.status}` });
}

/**
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} query those with no value are left out
 * @param {AbortSignal} [signal]
 */
export function get(path, query, signal) {
  return call("GET", path + queryString(query), { signal });
}

/**
 * Runs one statement, and gives its rows.
 * @param {string} statement
 * @param {AbortSignal} [signal]
 * @returns {Promise<SqlRow[]>}
 */
export async function sql(statement, signal) {
  /** @type {{columns: string[], rows: (string | null)[][]}} */
  const { columns, rows } = await call("POST", "/sql", { body: { sql: statement }, signal });
  return rows.map((row) => Object.fromEntries(columns.map((name, at) => [name, row[at]])));
}

/**
 * Starts a run and goes to its page.
 * @param {string} route after `/reconciliation/`
 * @param {Options} [request]
 */
export async function startRun(route, request) {
  /** @type {Run} */
  const run = await call("POST", `/reconciliation/${route}`, { body: request });
  go(`${HOME}/runs/${run.run_id}`);
}
