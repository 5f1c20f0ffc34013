import { spawnSync } from "node:child_process";
import { closeSync, fsyncSync, openSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { codeOf, EnvironmentError } from "./errors.ts";

/** For more folders than this, flushing their whole file system once is quicker than flushing each file. */
export const MOST_FOLDERS_ONE_BY_ONE = 16;

/** Waits until a file's content, or a folder's list of names, is on the disk. */
export function syncPath(path: string): void {
  const descriptor = openSync(path, "r");
  try {
    fsyncSync(descriptor);
  } catch (error) {
    // Some network and virtual file systems cannot flush a folder.
    if (codeOf(error) !== "EINVAL" && codeOf(error) !== "ENOTSUP") throw error;
  } finally {
    closeSync(descriptor);
  }
}

/** Waits until a folder and everything in it is on the disk. */
export function syncTree(dir: string): void {
  for (const entry of readdirSync(dir, { withFileTypes: true })) {
    if (entry.isDirectory()) syncTree(join(dir, entry.name));
    else if (entry.isFile()) syncPath(join(dir, entry.name));
  }
  syncPath(dir);
}

/** Waits until these new folders, which share a file system, are on the disk with their contents and their names. */
export function syncFolders(dirs: readonly string[]): void {
  if (dirs.length > MOST_FOLDERS_ONE_BY_ONE) {
    const { status, stderr, error } = spawnSync("sync", ["-f", dirs[0] as string], { encoding: "utf8" });
    if (status === 0) return;
    throw new EnvironmentError(`${dirs[0]} could not be written to the disk: ${error?.message ?? stderr.trim()}`);
  }
  for (const dir of dirs) syncTree(dir);
  for (const parent of new Set(dirs.map((dir) => dirname(dir)))) syncPath(parent);
}

export interface Durability {
  /** Return only once the result would survive a power cut. */
  durable?: boolean;
}
