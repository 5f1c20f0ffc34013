// Runs the benchmarks in bench/ that need no GPU, or only those named: `npm run bench -- compile`.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setUpDevPython } from "./dev-python.mjs";
import { root, run } from "./shell.mjs";

const suffix = ".bench.mjs";
const all = readdirSync(join(root, "bench")).filter((file) => file.endsWith(suffix));
const named = process.argv.slice(2).map((name) => name + suffix);

run("node", ["scripts/prepare.mjs"]);
setUpDevPython();
for (const file of named.length > 0 ? named : all) {
  console.log(`\n# ${file}`);
  // Loading extra certificates triples Node's start-up, which would flatter every ratio to it.
  run("node", [join("bench", file)], { stdio: "inherit", env: { NODE_EXTRA_CA_CERTS: undefined } });
}
