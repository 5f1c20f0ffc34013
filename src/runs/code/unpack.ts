import { existsSync, lstatSync, readdirSync, readlinkSync, renameSync, rmSync, statSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { extract } from "tar";
import { buildAtomically } from "../../base/atomic-folder.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { unlessMissing } from "../../base/missing.ts";
import type { RunFolder } from "../store/folder.ts";
import { type Archive, checkArchive, foldersAbove, type RecordedFile, recordedFiles } from "./archive.ts";
import { compareFile } from "./edits.ts";

/** The run's own writable copy of its snapshot, which is kept across attempts. */
export function workDir(run: RunFolder): string {
  return run.path("work", run.code().code_hash.slice(0, 12));
}

/** All paths are relative to the copy. */
export interface Unpacked {
  recorded: string[];
  /** Files that an existing copy had lost, and has again. */
  restored: string[];
  /** Files that an existing copy has with another content. They may be someone's work, so they are left alone. */
  edited: string[];
}

/**
 * Unpacks a snapshot into `dir`, or completes the copy that is there. What the project has besides, such as
 * ignored data and node_modules, is linked in, so that relative paths mean what they do in the project.
 */
export function unpackCode(archive: Archive, dir: string, project?: string): Unpacked {
  checkArchive(archive);
  const exists = existsSync(dir);
  const files = recordedFiles(archive.file, () => exists);
  if (!exists) buildAtomically(dir, (draft) => extractFiles(archive, files, draft));
  const repairs = exists ? repair(archive, files, dir, project) : { restored: [], edited: [] };
  if (project !== undefined) linkMissing(project, dir);
  return { recorded: files.map(({ path }) => path), ...repairs };
}

/** Whether a snapshot holds this file or folder, given relative to the project. */
export function snapshotHolds(file: string, path: string): boolean {
  return existsSync(file) && recordedFiles(file).some((recorded) => `${recorded.path}/`.startsWith(`${path}/`));
}

function extractFiles({ file }: Archive, files: readonly RecordedFile[], cwd: string): void {
  const wanted = new Set(files.map(({ path }) => path));
  // preservePaths keeps symbolic links to absolute paths as they are. Without strict, a full disk is only a warning.
  extract({
    file,
    cwd,
    sync: true,
    strict: true,
    preservePaths: true,
    noMtime: true,
    filter: (path) => wanted.has(path),
  });
}

function repair(
  archive: Archive,
  files: readonly RecordedFile[],
  dir: string,
  project?: string,
): Omit<Unpacked, "recorded"> {
  const look = (path: string) => unlessMissing(() => lstatSync(join(dir, path)));
  /** A link to the project's file of today gives way to the recorded one. Nothing is written through any other link. */
  const isReplaced = (path: string): boolean => {
    if (!look(path)?.isSymbolicLink()) return false;
    if (project === undefined || readlinkSync(join(dir, path)) !== join(project, path)) return true;
    rmSync(join(dir, path));
    return false;
  };
  const lost: RecordedFile[] = [];
  const edited: string[] = [];
  for (const file of files) {
    if (foldersAbove(file.path).some(isReplaced) || (file.link ? look(file.path) : isReplaced(file.path))) continue;
    const stats = look(file.path);
    // A crash or a purge can leave a file's name without its content.
    if (!stats || (stats.isFile() && stats.size === 0 && file.size > 0)) lost.push(file);
    else if (compareFile(dir, file) === "edited") edited.push(file.path);
  }
  if (lost.length > 0) restore(archive, lost, dir);
  return { restored: lost.map(({ path }) => path), edited };
}

/** Each file moves into place whole, so that an interruption leaves none half written. */
function restore(archive: Archive, files: readonly RecordedFile[], dir: string): void {
  const draft = join(dirname(dir), ".restoring");
  rmSync(draft, { recursive: true, force: true });
  makeFolder(draft);
  try {
    extractFiles(archive, files, draft);
    for (const { path } of files) {
      makeFolder(dirname(join(dir, path)));
      renameSync(join(draft, path), join(dir, path));
    }
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

function linkMissing(from: string, to: string): void {
  for (const name of unlessMissing(() => readdirSync(from)) ?? []) {
    if (name === ".git" || name === "__pycache__") continue;
    const [original, copy] = [join(from, name), join(to, name)];
    const present = lstatSync(copy, { throwIfNoEntry: false });
    if (present?.isDirectory() && unlessMissing(() => statSync(original))?.isDirectory()) linkMissing(original, copy);
    // A relative link out of the project leads nowhere from here, and nor do ours once the project has moved.
    const broken = present?.isSymbolicLink() && !existsSync(copy) && existsSync(original);
    if (broken) rmSync(copy);
    if (broken || !present) symlinkSync(original, copy);
  }
}
