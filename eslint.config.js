import js from "@eslint/js";
import globals from "globals";

const forbid = (message, ...selectors) => selectors.map((selector) => ({ selector, message }));

export default [
  { ignores: ["target"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  // Tests and benchmarks run in Node.js, and hand functions to the browser.
  {
    ignores: ["crates/report/web/**"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
  {
    files: ["crates/report/web/**"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-syntax": [
        "error",
        ...forbid(
          "crates/report/build.rs joins only named imports, and exported functions, classes and single constants.",
          "ImportDefaultSpecifier, ImportNamespaceSpecifier, ImportExpression, ImportDeclaration[specifiers.length=0]",
          "ExportDefaultDeclaration, ExportAllDeclaration, ExportSpecifier",
          "ExportNamedDeclaration > VariableDeclaration:matches([kind!='const'], [declarations.length>1])",
          "ExportNamedDeclaration > VariableDeclaration > VariableDeclarator[id.type!='Identifier']",
        ),
        ...forbid(
          "A program's text must stay text: make elements with h().",
          "MemberExpression[property.name=/^(innerHTML|outerHTML|insertAdjacentHTML)$/]",
        ),
      ],
    },
  },
];
