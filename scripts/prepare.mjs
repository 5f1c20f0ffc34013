// Installs the dependencies if they are missing or older than the lock file, then builds.
import { statSync } from "node:fs";
import { join } from "node:path";
import { root, run } from "./shell.mjs";

const modified = (file) => statSync(join(root, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;

// `npm install` writes the lock file a moment after node_modules, and then runs this script itself.
const installing = ["install", "ci"].includes(process.env.npm_command ?? "");
const stale = !installing && modified("node_modules/.package-lock.json") < modified("package-lock.json");
if (stale || modified("node_modules/typescript") === 0) {
  // --global=false: `npm install -g git+...` runs this script with npm's global flag inherited.
  run("npm", ["ci", "--global=false", "--ignore-scripts", "--include=dev", "--dry-run=false"]);
}
run("node", ["scripts/build.mjs"]);
run("tsc", ["-p", "tsconfig.build.json"]);
