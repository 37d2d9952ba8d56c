// CommonJS, because only require() looks in NODE_PATH, where mk/web.mk points to the packages.
const js = require("@eslint/js");
const globals = require("globals");

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

module.exports = [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      "no-eval": "error",
      "no-restricted-properties": ["error", ...markup.map((property) => ({ property }))],
      "max-lines": ["error", 500],
      "max-lines-per-function": ["error", 60],
    },
  },
];
