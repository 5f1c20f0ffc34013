import { existsSync, mkdirSync, readdirSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { commitOf, gitRecords } from "../../base/git.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { entriesOf, isSource, readBlobs } from "./blobs.ts";
import type { Revision } from "./ref.ts";

/** Where a path of the working tree lies in the checkout. One outside the repository stays where it is. */
export type Mapping = (path: string) => string;

/**
 * Lays out a commit in an empty folder, for recipes to be loaded from. Sources and changed files are written out.
 * Unchanged data and ignored files, such as `node_modules`, are links into the working tree.
 */
export async function checkOut(revision: Revision, into: string, notice: (text: string) => void): Promise<Mapping> {
  const root = revision.repository;
  const moved: Mapping = (path) => (`${path}${sep}`.startsWith(root + sep) ? join(into, relative(root, path)) : path);
  await layOut(revision, moved, notice);
  return moved;
}

async function layOut({ repository, commit }: Revision, moved: Mapping, notice: (text: string) => void): Promise<void> {
  const [entries, changedPaths, untracked, ignored] = await Promise.all([
    entriesOf(repository, commit),
    gitRecords(repository, ["diff-index", "--name-only", "--no-renames", "--ignore-submodules", commit, "--"]),
    gitRecords(repository, ["ls-files", "--others", "--exclude-standard"]),
    gitRecords(repository, ["ls-files", "--others", "--ignored", "--exclude-standard", "--directory"]),
  ]);
  const changed = new Set(changedPaths);
  const needed = entries.filter((entry) => isSource(entry) || changed.has(entry.path));
  const blobs = await readBlobs(
    repository,
    needed.filter(({ kind }) => kind !== "submodule"),
  );
  const here = (path: string): string => resolve(repository, path);
  // A link to a folder would also show what has been added to it since.
  const added = [...changedPaths, ...[...untracked, ...ignored].filter((path) => isSource({ path }))];
  const opened = new Set([...needed.map(({ path }) => path), ...added].flatMap(foldersAbove));
  const parents = [...new Set(entries.map(({ path }) => dirname(path)))];
  const folders = new Set([
    ".",
    ...parents.flatMap((path) => [path, ...foldersAbove(path)]).filter((path) => opened.has(path)),
  ]);
  for (const folder of folders) makeFolder(moved(here(folder)));

  const links = new Map<string, string>();
  for (const entry of entries) {
    const { path, kind, id } = entry;
    const content = blobs.get(entry);
    if (kind === "submodule") {
      const isPresent = existsSync(join(here(path), ".git"));
      if (isPresent && (await commitOf(here(path), id))) {
        await layOut({ repository: here(path), commit: id }, moved, notice);
      } else if (isPresent) {
        notice(`The submodule ${path} lacks its commit at the base. Fetch it: git -C ${here(path)} fetch origin ${id}`);
      }
    } else if (content && kind === "link") links.set(path, moved(resolve(dirname(here(path)), String(content))));
    else if (content) writeFileSync(moved(here(path)), content);
    else if (!changed.has(path)) {
      // One link stands for a whole folder of data.
      const top = foldersAbove(path).findLast((folder) => !folders.has(folder)) ?? path;
      links.set(top, here(top));
    }
  }
  for (const path of ignored.map((listed) => listed.replace(/\/$/, ""))) {
    if (!folders.has(dirname(path)) || links.has(path) || existsSync(moved(here(path)))) continue;
    if (basename(path) === "node_modules") linkPackages(here(path), moved);
    else links.set(path, here(path));
  }
  // Last, so that nothing can be written through one into the working tree.
  for (const [path, target] of links) symlinkSync(target, moved(here(path)));
}

/** Innermost first. */
function foldersAbove(path: string): string[] {
  const parent = dirname(path);
  return parent === "." ? [] : [parent, ...foldersAbove(parent)];
}

/** A workspace's own packages are links from `node_modules` into the repository, and must lead to the commit's. */
function linkPackages(folder: string, moved: Mapping): void {
  if (!existsSync(folder)) return;
  mkdirSync(moved(folder));
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (entry.name.startsWith("@") && entry.isDirectory()) linkPackages(path, moved);
    else {
      const target = entry.isSymbolicLink() && existsSync(path) ? realpathSync(path) : path;
      symlinkSync(target.includes(`${sep}node_modules${sep}`) ? target : moved(target), moved(path));
    }
  }
}
