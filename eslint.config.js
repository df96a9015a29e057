import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";

export default defineConfig([
  globalIgnores(["gpucyto/plotting/page/vendor", ".uv", ".venv", "site"]),
  js.configs.recommended,
  { files: ["gpucyto/**/*.js"], languageOptions: { globals: globals.browser } },
]);
