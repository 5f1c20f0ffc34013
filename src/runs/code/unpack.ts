import { existsSync, lstatSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { extract, list } from "tar";
import { buildAtomically } from "../../base/atomic-folder.ts";
import { UsageError } from "../../base/errors.ts";
import { unlessMissing } from "../../base/missing.ts";
import type { RunFolder } from "../store/folder.ts";

/** The run's own writable copy of its snapshot, which is kept across attempts. */
export function workDir(run: RunFolder): string {
  return run.path("work", run.code().code_hash.slice(0, 12));
}

/**
 * Unpacks a snapshot into `dir`, unless it is there. What the project has besides, such as ignored
 * data and node_modules, is linked in, so that relative paths mean what they do in the project.
 */
export function unpackCode(file: string, dir: string, project: string): void {
  if (!existsSync(dir)) {
    if (!existsSync(file)) {
      throw new UsageError(`The recorded code, ${file}, is gone. \`recipe resume --current-code\` takes today's.`);
    }
    // preservePaths keeps symbolic links to absolute paths as they are.
    buildAtomically(dir, (draft) => extract({ file, cwd: draft, sync: true, preservePaths: true, noMtime: true }));
  }
  linkMissing(project, dir);
}

/** Whether a snapshot holds this file or folder, given relative to the project. */
export function snapshotHolds(file: string, path: string): boolean {
  const names: string[] = [];
  if (existsSync(file)) list({ file, sync: true, onReadEntry: (entry) => names.push(entry.path) });
  return names.some((name) => `${name}/`.startsWith(`${path}/`));
}

function linkMissing(from: string, to: string): void {
  for (const entry of unlessMissing(() => readdirSync(from, { withFileTypes: true })) ?? []) {
    if (entry.name === ".git" || entry.name === "__pycache__") continue;
    const [original, copy] = [join(from, entry.name), join(to, entry.name)];
    const present = lstatSync(copy, { throwIfNoEntry: false });
    if (present?.isDirectory() && entry.isDirectory()) linkMissing(original, copy);
    // A relative link out of the project leads nowhere from here, and nor do ours once the project has moved.
    const broken = present?.isSymbolicLink() && !existsSync(copy) && existsSync(original);
    if (broken) rmSync(copy);
    if (broken || !present) symlinkSync(original, copy);
  }
}
