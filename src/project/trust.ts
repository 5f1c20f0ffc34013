import { existsSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { digest } from "../base/digest.ts";
import { cacheDir } from "../base/install-paths.ts";
import { makeFolder } from "../base/make-folder.ts";

/**
 * Notes that this user launched a run with this code, so that it may later be run from a run folder.
 * Trust follows the content: it holds for a moved folder, and ends if the code is changed.
 */
export function trustCode(code: Buffer | string): void {
  makeFolder(dirname(marker(code)));
  writeFileSync(marker(code), "");
}

export function isTrusted(code: Buffer | string): boolean {
  return existsSync(marker(code));
}

const marker = (code: Buffer | string): string => join(cacheDir(), "trusted", digest(code));
