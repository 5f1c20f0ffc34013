import { randomBytes } from "node:crypto";
import { chmodSync, copyFileSync, linkSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { syncPath } from "../../base/sync-to-disk.ts";
import type { RunFolder } from "../store/folder.ts";
import { type Archive, archiveDefect, archiveMode, checkArchive } from "./archive.ts";
import type { Snapshot } from "./snapshot.ts";

/** One tar file for each content. Runs hold hard links to them, so a run folder is whole wherever it is moved. */
export function storeDir(runsDir: string): string {
  return join(runsDir, ".code");
}

/** Puts a snapshot in the store, unless an intact copy is there. Returns its path. */
export function storeSnapshot(runsDir: string, snapshot: Snapshot): string {
  const stored = storedArchive(runsDir, snapshot.record.code_hash);
  // A copy that belongs to another user may be unreadable, and its mode cannot be changed.
  if (!unlessDiskFails(() => archiveDefect(stored) === undefined)) placeSnapshot(snapshot.file, stored.file);
  else unlessDiskFails(() => chmodSync(stored.file, archiveMode(stored.file)));
  return stored.file;
}

/** The run's archive, checked against its hash. A lost or damaged one is replaced from the store, if that has it. */
export function intactCode(run: RunFolder): Archive {
  const code = run.code();
  const stored = storedArchive(run.path("../.."), code.code_hash);
  if (archiveDefect(code) && !archiveDefect(stored)) placeSnapshot(stored.file, code.file);
  checkArchive(code);
  return code;
}

function storedArchive(runsDir: string, hash: string): Archive {
  return { file: join(storeDir(runsDir), `${hash}.tar`), code_hash: hash };
}

/** Puts a snapshot at `to` and on the disk, whole or not at all. */
export function placeSnapshot(from: string, to: string): void {
  const draft = `${to}.${randomBytes(4).toString("hex")}`;
  makeFolder(dirname(to));
  try {
    linkOrCopy(from, draft);
    chmodSync(draft, archiveMode(draft));
    syncPath(draft);
    renameSync(draft, to);
    syncPath(dirname(to));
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
