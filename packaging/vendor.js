// Copies the console's libraries from node_modules to console/vendor, so that building Concord needs no Node.js.
//
// With --check it writes nothing, and fails if a copy departs from the version that package.json pins.

import { readFile, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";

import { build } from "esbuild";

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

/** CodeMirror is many packages that import each other by name, so it is served as one file, with all their licences. */
async function bundleCodeMirror() {
  const { outputFiles, metafile } = await build({
    absWorkingDir: fileURLToPath(new URL("..", import.meta.url)),
    entryPoints: ["packaging/codemirror.js"],
    preserveSymlinks: true,
    bundle: true,
    minify: true,
    format: "esm",
    write: false,
    metafile: true,
  });
  const packages = Object.keys(metafile.inputs).flatMap(
    (path) => /^node_modules\/((@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? [],
  );
  const licenceOf = async (name) => `${name}\n\n${await readFile(new URL(`${name}/LICENSE`, MODULES), "utf8")}`;
  const licences = await Promise.all([...new Set(packages)].sort().map(licenceOf));
  return { "codemirror.js": outputFiles[0].text, "codemirror.LICENSE": licences.join("\n\n") };
}

const files = await bundleCodeMirror();
for (const [name, original] of Object.entries(COPIES)) {
  files[name] = forBrowser(await readFile(new URL(original, MODULES), "utf8"));
}
for (const [name, wanted] of Object.entries(files)) {
  const copy = new URL(name, VENDOR);
  if (!process.argv.includes("--check")) {
    await writeFile(copy, wanted);
  } else if ((await readFile(copy, "utf8")) !== wanted) {
    console.error(`console/vendor/${name} is not what node_modules has. Run: npm run vendor`);
    process.exitCode = 1;
  }
}
