import { randomBytes } from "node:crypto";
import { chmodSync, copyFileSync, existsSync, linkSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { makeFolder } from "../../base/make-folder.ts";
import type { Snapshot } from "./snapshot.ts";

/** One tar file for each content. Runs hold hard links to them, so a run folder is whole wherever it is moved. */
export function storeDir(runsDir: string): string {
  return join(runsDir, ".code");
}

export function storeSnapshot(runsDir: string, snapshot: Snapshot): string {
  const stored = join(storeDir(runsDir), `${snapshot.record.code_hash}.tar`);
  if (!existsSync(stored)) placeSnapshot(snapshot.file, stored);
  return stored;
}

/** Puts a snapshot at `to`, whole or not at all. */
export function placeSnapshot(from: string, to: string): void {
  const draft = `${to}.${randomBytes(4).toString("hex")}`;
  makeFolder(dirname(to));
  try {
    linkOrCopy(from, draft);
    chmodSync(draft, 0o444);
    renameSync(draft, to);
  } finally {
    rmSync(draft, { force: true });
  }
}

export function linkOrCopy(from: string, to: string): void {
  try {
    linkSync(from, to);
  } catch {
    // Another file system, or one without hard links.
    copyFileSync(from, to);
  }
}
