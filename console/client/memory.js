// What a browser tab remembers for its user from page to page and over a reload. Logging out forgets it.

/**
 * @param {string} name
 * @returns {any} null if nothing is kept
 */
export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(name) ?? "null");
  } catch {
    return null;
  }
}

/**
 * @param {string} name
 * @param {unknown} value It must hold no secret.
 */
export function remember(name, value) {
  try {
    sessionStorage.setItem(name, JSON.stringify(value));
  } catch {
    // The browser allows no storage, or it is full. The page still works.
  }
}

/** Forgets all that is kept. */
export function forget() {
  try {
    sessionStorage.clear();
  } catch {
    // The browser allows no storage, so nothing was kept.
  }
}
