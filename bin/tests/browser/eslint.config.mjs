import js from "@eslint/js";

export default [
  js.configs.recommended,
  // The page's scripts share one scope, in which the type checker finds undefined names.
  {
    files: ["lib/**/*.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }] },
  },
  { files: ["**/*.mjs"], languageOptions: { globals: { process: "readonly", console: "readonly" } } },
];
