import js from "@eslint/js";
import globals from "globals";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
  property,
  message: "Names and values must stay text. Use h() of dom.js.",
}));

const assertions = ["node:assert", "node:assert/strict"].map((name) => ({
  name,
  message: "An assertion must wait for the page. Use expectValue() of harness.js.",
}));

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": ["error", { destructuring: "all" }] } },
  {
    files: ["console/**"],
    languageOptions: { globals: globals.browser },
    rules: { "no-restricted-properties": ["error", ...markup] },
  },
  { files: ["tests/browser/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  { files: ["tests/browser/*.test.js"], rules: { "no-restricted-imports": ["error", ...assertions] } },
];
