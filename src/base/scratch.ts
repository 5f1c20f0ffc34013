import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** A temporary folder, which goes when this process exits if it has not been discarded by then. */
export function scratchFolder(): { dir: string; discard(): void } {
  const dir = mkdtempSync(join(tmpdir(), "recipe-code-"));
  if (folders.size === 0) process.once("exit", discardAll);
  folders.add(dir);
  return { dir, discard: () => discard(dir) };
}

const folders = new Set<string>();

function discard(dir: string): void {
  rmSync(dir, { recursive: true, force: true });
  folders.delete(dir);
  if (folders.size === 0) process.off("exit", discardAll);
}

function discardAll(): void {
  for (const dir of folders) discard(dir);
}
