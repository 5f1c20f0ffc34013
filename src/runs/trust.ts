import { createHash } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { cacheDir } from "../plan/places.ts";

/**
 * Notes that this user launched a run with this code, so that it may later be run from a run folder.
 * Trust follows the content: it holds for a moved folder, and ends if the code is changed.
 */
export function trustCode(code: Buffer | string): void {
  mkdirSync(dirname(marker(code)), { recursive: true });
  writeFileSync(marker(code), "");
}

export function isTrusted(code: Buffer | string): boolean {
  return existsSync(marker(code));
}

export function digest(content: Buffer | string): string {
  return createHash("sha256").update(content).digest("hex");
}

const marker = (code: Buffer | string): string => join(cacheDir(), "trusted", digest(code));
