import { readFileSync } from "node:fs";
import { join } from "node:path";
import { packageDir } from "../../src/base/install-paths.ts";

const sources = new Map<string, string>();

/** The text of a file of bash functions in `shell/`. */
export function shellSource(name: "job" | "login-node"): string {
  const text = sources.get(name) ?? readFileSync(join(packageDir(), "launchers/slurm/shell", `${name}.sh`), "utf8");
  sources.set(name, text);
  return text.trimEnd();
}
