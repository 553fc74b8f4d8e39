import js from "@eslint/js";
import globals from "globals";

const STAY_TEXT = "Names and values must stay text. Use html`` of ui/view.js.";
const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property, message: STAY_TEXT }));
const rawMarkup = { selector: "TemplateElement[value.raw=/innerHTML/i]", message: STAY_TEXT };

const assertions = ["node:assert", "node:assert/strict"].map((name) => ({
  name,
  message: "An assertion must wait for the page. Use expectValue() of harness.js.",
}));

export default [
  { ignores: ["target/", "console/vendor/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": ["error", { destructuring: "all" }] } },
  {
    files: ["console/**"],
    languageOptions: { globals: globals.browser },
    rules: { "no-restricted-properties": ["error", ...markup], "no-restricted-syntax": ["error", rawMarkup] },
  },
  { files: ["packaging/*.js"], languageOptions: { globals: globals.node } },
  { files: ["tests/browser/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  { files: ["tests/browser/*.test.js"], rules: { "no-restricted-imports": ["error", ...assertions] } },
];
