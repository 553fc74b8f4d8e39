// Copies the console's libraries from node_modules to console/vendor, so that building Concord needs no Node.js.
//
// With --check it writes nothing, and fails if a copy departs from the version that package.json pins.

import { readFile, writeFile } from "node:fs/promises";

const MODULES = new URL("../node_modules/", import.meta.url);
const VENDOR = new URL("../console/vendor/", import.meta.url);

/** Each copy, and the file that it is made from. */
const COPIES = {
  "preact.js": "preact/dist/preact.mjs",
  "preact-hooks.js": "preact/hooks/dist/hooks.mjs",
  "preact.LICENSE": "preact/LICENSE",
  "htm.js": "htm/dist/htm.mjs",
  "htm.LICENSE": "htm/LICENSE",
};

/** A browser finds a package by name only through an inline import map, which the content security policy forbids. */
function forBrowser(code) {
  return code.replaceAll('from"preact"', 'from"./preact.js"').replace(/^\/\/# sourceMappingURL=.*\n?/m, "");
}

for (const [name, original] of Object.entries(COPIES)) {
  const wanted = forBrowser(await readFile(new URL(original, MODULES), "utf8"));
  const copy = new URL(name, VENDOR);
  if (!process.argv.includes("--check")) {
    await writeFile(copy, wanted);
  } else if ((await readFile(copy, "utf8")) !== wanted) {
    console.error(`console/vendor/${name} is not ${original} of node_modules. Run: npm run vendor`);
    process.exitCode = 1;
  }
}
