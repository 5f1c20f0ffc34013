import { existsSync, lstatSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import picomatch from "picomatch";
import { unlessMissing } from "../../base/missing.ts";
import type { Workspace } from "../../project/settings.ts";
import { RunFolder } from "../store/folder.ts";
import { LAUNCHES_FILE } from "../store/launch-order.ts";
import { pipelinesDir } from "../store/pipelines.ts";
import { BACKUP_FILE } from "../store/record-names.ts";
import { foldersAbove } from "./archive.ts";
import { gitListing, repositoryAround } from "./git.ts";
import { gitignoreMatcher } from "./gitignore.ts";
import { looksLikeSecret } from "./secret-files.ts";
import { storeDir } from "./store.ts";

/** All paths are relative to the project. */
export interface ProjectFiles {
  /** The files that make up the project's code. */
  files: string[];
  secretsLeftOut: string[];
  /** Those of `files` that look like secrets, and are there only because git tracks them. */
  secretsTracked: string[];
  /** Files and folders that are left out because their names are not UTF-8. */
  misnamed: string[];
}

export async function projectFiles({ dir, settings, runsDir }: Workspace): Promise<ProjectFiles> {
  const { include, exclude, shared } = settings.code;
  const own = await unignoredFiles(dir, [runsDir, ...shared.map((folder) => join(dir, folder))]);
  const tracked = new Set(own.filter((file) => file.tracked).map(({ path }) => path));
  const runs = relative(dir, runsDir);
  // The folder for runs may be one in which the project keeps files of its own.
  const kept = own.map(({ path }) => path).filter((file) => !file.startsWith(`${runs}/`) || tracked.has(file));
  const included = include.flatMap((glob) => includedBy(glob, dir, runsDir));
  // A symbolic link gives way to the files that are included from behind it.
  const entered = new Set(included.flatMap(foldersAbove));
  const all = [...new Set([...kept, ...included])].filter((file) => !entered.has(file));

  const runFolders = all
    .filter((file) => ["run.json", BACKUP_FILE].includes(basename(file)) && RunFolder.isAt(join(dir, dirname(file))))
    .map(dirname);
  const never = new Set([storeDir(runs), pipelinesDir(runs), join(runs, LAUNCHES_FILE), ...runFolders, ...shared]);
  const excluded = matcher(exclude);
  const wanted = all.filter(
    (file) => !excluded(file) && ![file, ...foldersAbove(file)].some((path) => never.has(path)),
  );
  const misnamed = new Set(wanted.filter((file) => isMisnamed(dir, file)));
  const files = wanted.filter((file) => !misnamed.has(file));

  // A glob that takes a whole folder does not name the secrets in it.
  const named = picomatch(include.filter((glob) => !/(^|\/)\**$/.test(glob)).map(anchored), { dot: true });
  const secrets = files.filter((file) => !named(file) && looksLikeSecret(join(dir, file), tracked.has(file))).sort();
  const leftOut = new Set(secrets.filter((file) => !tracked.has(file)));
  return {
    files: files.filter((file) => !leftOut.has(file)),
    secretsLeftOut: [...leftOut],
    secretsTracked: secrets.filter((file) => tracked.has(file)),
    misnamed: [...misnamed].sort(),
  };
}

/** A name that is not UTF-8 is listed with replacement characters, and nothing can be found under that. */
function isMisnamed(dir: string, path: string): boolean {
  return path.includes("\uFFFD") && !unlessMissing(() => lstatSync(join(dir, path)));
}

/** As in .gitignore, a pattern without a slash matches at any depth. */
function anchored(glob: string): string {
  return glob.includes("/") ? glob.replace(/^\.?\//, "") : `**/${glob}`;
}

/** As in .gitignore, a folder stands for all that is in it. */
function matcher(globs: readonly string[]): (file: string) => boolean {
  const patterns = globs.map((glob) => anchored(glob.replace(/\/$/, ""))).flatMap((glob) => [glob, `${glob}/**`]);
  const matches = picomatch(patterns, { dot: true });
  return (file) => matches(file);
}

function includedBy(glob: string, dir: string, runsDir: string): string[] {
  const { base, isGlob } = picomatch.scan(glob);
  // `lib/*.py` asks for what is in lib, even if that is a symbolic link.
  const enters = isGlob && unlessMissing(() => statSync(join(dir, base)))?.isDirectory();
  const starts = enters ? readdirSync(join(dir, base)).map((name) => join(base, name)) : [base];
  return starts.flatMap((start) => walk(dir, start, (path) => path === runsDir)).filter(matcher([glob]));
}

/** Git's own listing where git can give one, and otherwise every file that no `.gitignore` covers. */
async function unignoredFiles(dir: string, skipped: readonly string[]): Promise<{ path: string; tracked: boolean }[]> {
  const listing = await gitListing(dir);
  if (!listing?.length) {
    const repository = repositoryAround(dir) ?? dir;
    // A repository that ignores the whole project has no say in which of its files are code.
    const isForeign = repository !== dir && (listing !== undefined || gitignoreMatcher(repository)(dir, true));
    const isIgnored = gitignoreMatcher(isForeign ? dir : repository);
    const skip = (path: string, isFolder: boolean): boolean =>
      isIgnored(path, isFolder) || (isFolder && (skipped.includes(path) || isGenerated(path)));
    return walk(dir, "", skip).map((path) => ({ path, tracked: false }));
  }
  // Before Python 3.13, `venv` does not make git ignore what it creates.
  const environments = listing
    .filter(({ path, tracked }) => !tracked && path.endsWith("/pyvenv.cfg"))
    .map(({ path }) => `${dirname(path)}/`);
  const files: typeof listing = [];
  for (const entry of listing) {
    if (!entry.tracked && environments.some((folder) => entry.path.startsWith(folder))) continue;
    const stats = unlessMissing(() => lstatSync(join(dir, entry.path)));
    if (stats?.isFile() || stats?.isSymbolicLink() || isMisnamed(dir, entry.path)) files.push(entry);
    // A submodule, or another repository within this one.
    if (stats?.isDirectory() && existsSync(join(dir, entry.path, ".git"))) {
      for (const { path, tracked } of await unignoredFiles(join(dir, entry.path), skipped)) {
        files.push({ path: join(entry.path, path), tracked });
      }
    }
  }
  return files;
}

function walk(root: string, path: string, skip: (path: string, isFolder: boolean) => boolean): string[] {
  const stats = unlessMissing(() => lstatSync(join(root, path)));
  // It cannot be told whether such a name is a file's or a folder's.
  if (isMisnamed(root, path)) return skip(join(root, path), true) ? [] : [path];
  if (!stats || basename(path) === ".git" || (path !== "" && skip(join(root, path), stats.isDirectory()))) return [];
  if (stats.isFile() || stats.isSymbolicLink()) return [join(path)];
  return stats.isDirectory() ? readdirSync(join(root, path)).flatMap((name) => walk(root, join(path, name), skip)) : [];
}

function isGenerated(folder: string): boolean {
  return ["node_modules", "__pycache__"].includes(basename(folder)) || existsSync(join(folder, "pyvenv.cfg"));
}
