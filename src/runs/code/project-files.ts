import { existsSync, lstatSync, readdirSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import picomatch from "picomatch";
import { unlessMissing } from "../../base/missing.ts";
import type { Workspace } from "../../project/settings.ts";
import { RunFolder } from "../store/folder.ts";
import { askGit } from "./git.ts";
import { storeDir } from "./store.ts";

/** The files that make up a project's code, relative to it. */
export async function projectFiles({ dir, settings, runsDir }: Workspace): Promise<string[]> {
  const { include, exclude } = settings.code;
  const own = (await filesInGit(dir)) ?? walk(dir, "", (folder) => folder === runsDir || isGenerated(folder));
  const included = include.flatMap((glob) =>
    walk(dir, picomatch.scan(glob).base, (folder) => folder === runsDir).filter(matcher([glob])),
  );
  const runs = relative(dir, runsDir);
  // The folder for runs may be one in which the project keeps files of its own.
  const tracked = new Set((await askGit(dir, ["--literal-pathspecs", "ls-files", "-z", "--", runsDir]))?.split("\0"));
  const kept = own.filter((file) => !file.startsWith(`${runs}/`) || tracked.has(file));
  const files = [...new Set([...kept, ...included])];
  const runFolders = files
    .filter((file) => basename(file) === "run.json" && RunFolder.isAt(join(dir, dirname(file))))
    .map(dirname);
  const prefixes = [storeDir(runs), ...runFolders].map((folder) => `${folder}/`);
  const excluded = matcher(exclude);
  return files.filter((file) => !excluded(file) && !prefixes.some((prefix) => file.startsWith(prefix)));
}

/** As in .gitignore: a folder stands for all in it, and a pattern without a slash matches at any depth. */
function matcher(globs: readonly string[]): (file: string) => boolean {
  const patterns = globs
    .map((glob) => glob.replace(/\/$/, ""))
    .map((glob) => (glob.includes("/") ? glob.replace(/^\.?\//, "") : `**/${glob}`))
    .flatMap((glob) => [glob, `${glob}/**`]);
  const matches = picomatch(patterns, { dot: true });
  return (file) => matches(file);
}

/** Undefined where git knows nothing of this folder. */
async function filesInGit(dir: string): Promise<string[] | undefined> {
  const listing = await askGit(dir, ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
  if (!listing) return undefined;
  const files: string[] = [];
  for (const entry of listing.split("\0").filter(Boolean)) {
    const stats = unlessMissing(() => lstatSync(join(dir, entry)));
    if (stats?.isFile() || stats?.isSymbolicLink()) files.push(entry);
    // A submodule, or another repository within this one.
    if (stats?.isDirectory() && existsSync(join(dir, entry, ".git"))) {
      for (const file of (await filesInGit(join(dir, entry))) ?? []) files.push(join(entry, file));
    }
  }
  return files;
}

function walk(root: string, path: string, skip: (folder: string) => boolean): string[] {
  const stats = unlessMissing(() => lstatSync(join(root, path)));
  if (stats?.isFile() || stats?.isSymbolicLink()) return [join(path)];
  if (!stats?.isDirectory() || basename(path) === ".git" || (path !== "" && skip(join(root, path)))) return [];
  return readdirSync(join(root, path)).flatMap((name) => walk(root, join(path, name), skip));
}

function isGenerated(folder: string): boolean {
  return ["node_modules", "__pycache__"].includes(basename(folder)) || existsSync(join(folder, "pyvenv.cfg"));
}
