// A URL as the fields of a form, and back.

import { KEPT, withSecrets } from "./statements.js";

/** @typedef {Record<"scheme" | "user" | "password" | "host" | "port" | "path" | "query", string>} UrlFields */

const URL_PARTS = /^(\w+):\/\/(?:([^:@/]*)(?::([^@]*))?@)?([^:/?@]+)(?::(\d+))?(?:\/([^?]*))?(?:\?(.*))?$/;

/** @type {UrlFields} */
export const NO_URL = { scheme: "", user: "", password: "", host: "", port: "", path: "", query: "" };

/**
 * @param {UrlFields} fields
 * @param {Reveal} reveal
 */
export function joinUrl({ scheme, user, password, host, port, path, query }, reveal) {
  const secret = password && `:${reveal(password === KEPT ? KEPT : encoded(password))}`;
  const login = user || secret ? `${encoded(user)}${secret}@` : "";
  const place = `${host.trim()}${port && `:${port}`}${path && `/${encoded(path)}`}`;
  return `${scheme}://${login}${place}${query && `?${withSecrets(query, reveal)}`}`;
}

/**
 * The fields of a URL, or null unless they give just this URL back.
 * @param {string} url
 * @returns {UrlFields | null}
 */
export function splitUrl(url) {
  const [, scheme, user = "", password = "", host, port = "", path = "", query = ""] = URL_PARTS.exec(url) ?? [];
  if (!scheme) return null;
  const fields = { scheme, user: decoded(user), password, host, port, path: decoded(path), query };
  return joinUrl(fields, (secret) => secret) === url ? fields : null;
}

/** @param {string} text Its placeholders stay as they are. */
function encoded(text) {
  const pieces = text.split(/(\$\{(?:env|file):[^}]*\})/);
  const encode = (/** @type {string} */ piece) => encodeURIComponent(piece).replaceAll("*", "%2A");
  return pieces.map((piece, at) => (at % 2 === 0 ? encode(piece) : piece)).join("");
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
