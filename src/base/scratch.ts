import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isDiskFull } from "./disk-failure.ts";
import { EnvironmentError, messageOf } from "./errors.ts";

/** A temporary folder, which goes when this process exits if it has not been discarded by then. */
export function scratchFolder(): { dir: string; discard(): void } {
  const dir = writingScratch(() => mkdtempSync(join(tmpdir(), "recipe-code-")));
  if (folders.size === 0) process.once("exit", discardAll);
  folders.add(dir);
  return { dir, discard: () => discard(dir) };
}

/** Runs `write`, which writes only to temporary folders, so that a failure is not blamed on the disk that holds the runs. */
export function writingScratch<T>(write: () => T): T {
  try {
    return write();
  } catch (error) {
    const failedToMake = (error as NodeJS.ErrnoException).syscall === "mkdtemp";
    if (!failedToMake && !isDiskFull(error)) throw error;
    throw new EnvironmentError(
      `The temporary folder ${tmpdir()} cannot be written (${messageOf(error)}). Free some space there, or set TMPDIR to another folder.`,
    );
  }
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
