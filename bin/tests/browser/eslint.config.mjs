import js from "@eslint/js";

const GLOBALS = ["process", "console", "document", "history", "location", "getComputedStyle", "SVGElement"];

export default [
  js.configs.recommended,
  // The page's scripts share one scope, in which the type checker finds undefined names.
  {
    files: ["lib/**/*.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }] },
  },
  // Parts of the tests run in the page.
  { files: ["**/*.mjs"], languageOptions: { globals: Object.fromEntries(GLOBALS.map((name) => [name, "readonly"])) } },
];
