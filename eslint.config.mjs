import { existsSync } from "node:fs";
import js from "@eslint/js";
import { importX } from "eslint-plugin-import-x";
import globals from "globals";

// A script imports another by its file name, from its own folder or the shared one, as rendering.py maps them.
function resolve(name, importer) {
  const folders = [importer.replace(/[^/\\]*$/, ""), `${import.meta.dirname}/monai_siamgap/outputs/templates/`];
  const path = /^[\w-]+\.js$/.test(name) && folders.map((folder) => folder + name).find(existsSync);
  return path ? { found: true, path } : { found: false };
}

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    plugins: { "import-x": importX },
    settings: { "import-x/resolver-next": [{ interfaceVersion: 3, name: "templates", resolve }] },
    rules: {
      "import-x/named": "error",
      "import-x/no-cycle": "error",
      "import-x/no-unresolved": "error",
      // The browser has globals of these names, so no-undef would miss a forgotten import or variable.
      "no-restricted-globals": ["error", "close", "event", "length", "name", "open", "status", "stop", "top"],
    },
  },
];
