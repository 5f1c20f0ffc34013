import { readFileSync } from "node:fs";
import { join } from "node:path";
import { packageDir } from "../../src/base/install-paths.ts";

const sources = new Map<string, string>();

/** One of this package's files of bash functions. */
export function shellSource(path: string): string {
  const source = sources.get(path) ?? readFileSync(join(packageDir(), path), "utf8").trimEnd();
  sources.set(path, source);
  return source;
}

/** The functions that submit and read run folders on any cluster. */
export const runFolderFunctions = (): string => shellSource("launchers/remote/shell/run-folders.sh");
export const environmentFunctions = (): string => shellSource("launchers/remote/shell/environments.sh");
