import { readFileSync } from "node:fs";
import { join } from "node:path";
import { packageDir } from "../../src/base/install-paths.ts";

/** Relative to the package, here and on a cluster. */
export const SHELL_DIR = "launchers/slurm/shell";

let source: string | undefined;

/** The bash functions that remote commands call on the login node. */
export function loginNodeFunctions(): string {
  source ??= readFileSync(join(packageDir(), SHELL_DIR, "login-node.sh"), "utf8").trimEnd();
  return source;
}
