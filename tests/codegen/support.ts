import { existsSync } from "node:fs";
import { execa } from "execa";
import { libraryTypes } from "../../src/codegen/type-options.ts";
import { recipe, root } from "../support/cli.ts";

/** scripts/build.mjs alone leaves the declarations out. */
export async function buildTypes() {
  if (!existsSync(libraryTypes())) await tsc(root, "-p", "tsconfig.build.json");
}

export function tsc(cwd, ...args) {
  return execa("tsc", args, { cwd, preferLocal: true, localDir: root, reject: false });
}

/** What `recipe check` finds, each as `file:line: message`. */
export async function problemsIn(dir, ...args) {
  const { stdout, stderr, exitCode } = await recipe(dir, ["check", "--json", ...args]);
  if (!stdout) throw new Error(stderr);
  const { problems, recipes } = JSON.parse(stdout);
  return { exitCode, recipes, problems, lines: problems.map((one) => `${one.file}:${one.line}: ${one.message}`) };
}
