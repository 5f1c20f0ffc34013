// Finds the recorded files that a folder no longer has as they were recorded.
import { lstatSync, readFileSync, readlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { digest, hashFile } from "../../base/digest.ts";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { cacheDir } from "../../base/install-paths.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { unlessMissing } from "../../base/missing.ts";
import { replaceFile } from "../../base/replace-file.ts";
import { type Archive, checkArchive, OUTSIDE, type RecordedFile, recordedFiles } from "./archive.ts";

/** `output` is a changed file of a kind that programs write, which an earlier run left in the project. */
export type Comparison = "same" | "edited" | "output";

const OUTPUT_NAME =
  /\.(log|out|err|csv|tsv|jsonl|db|sqlite3?|pt|pth|ckpt|safetensors|npy|npz|pkl|png|jpe?g|svg|pdf)$|tfevents/;

/** Compares a file in `dir` with its record, which must have its hash. */
export function compareFile(dir: string, { path, size, mode, link, hash }: RecordedFile): Comparison {
  if (path.endsWith(".pyc")) return "same";
  const file = join(dir, path);
  const stats = unlessMissing(() => lstatSync(file));
  if (link !== undefined) return stats?.isSymbolicLink() && readlinkSync(file) === link ? "same" : "edited";
  const beginsAsRecorded = stats?.isFile() && stats.size >= size && hashFile(file, size) === hash;
  if (beginsAsRecorded && stats?.size === size && ((stats.mode ^ mode) & 0o100) === 0) return "same";
  return OUTPUT_NAME.test(path) || (beginsAsRecorded && path.endsWith(".txt")) ? "output" : "edited";
}

/** A file's metadata, which changes whenever its content does. Null where that cannot be relied on. */
type Stamp = string | null;

/** A cache of the last comparison. While a file's stamp is unchanged, neither it nor the archive is read again. */
interface Known {
  hash: string;
  files: [path: string, stamp: Stamp, comparison: Comparison][];
}

/** Some file systems keep times so coarsely that a second write within this time leaves no trace. */
const SETTLING_MILLISECONDS = 2000;

export function stampFiles(project: string, paths: readonly string[]): Map<string, Stamp> {
  const settled = Date.now() - SETTLING_MILLISECONDS;
  const stamp = (path: string): Stamp => {
    const stats = unlessMissing(() => lstatSync(join(project, path)));
    if (!stats) return "missing";
    return stats.ctimeMs < settled ? [stats.ino, stats.size, stats.mtimeMs, stats.ctimeMs].join() : null;
  };
  return new Map(paths.filter((path) => !path.startsWith(`${OUTSIDE}/`)).map((path) => [path, stamp(path)]));
}

/** Notes the stamps that the project's files had just before they were packed. */
export function rememberUnedited(project: string, hash: string, stamps: ReadonlyMap<string, Stamp>): void {
  remember(project, { hash, files: [...stamps].map(([path, stamp]) => [path, stamp, "same"]) });
}

/** The recorded files that have changed in the project since the snapshot. A new file is no change. */
export function changesSince(archive: Archive, project: string): Record<"edited" | "output", string[]> {
  const files = recall(project, archive.code_hash) ?? unknownFiles(archive);
  const stamps = stampFiles(
    project,
    files.map(([path]) => path),
  );
  const suspects = new Map(
    files
      .filter(([path, stamp]) => stamps.has(path) && (!stamp || stamp !== stamps.get(path)))
      .map((file) => [file[0], file]),
  );
  if (suspects.size > 0) {
    checkArchive(archive);
    for (const recorded of recordedFiles(archive.file, (path) => suspects.has(path))) {
      const file = suspects.get(recorded.path);
      if (file) [file[1], file[2]] = [stamps.get(recorded.path) ?? null, compareFile(project, recorded)];
    }
    remember(project, { hash: archive.code_hash, files });
  }
  const those = (wanted: Comparison): string[] => files.filter((file) => file[2] === wanted).map(([path]) => path);
  return { edited: those("edited"), output: those("output") };
}

function unknownFiles(archive: Archive): Known["files"] {
  checkArchive(archive);
  return recordedFiles(archive.file).map(({ path }) => [path, null, "same"]);
}

const cacheFile = (project: string): string => join(cacheDir(), "stamps", digest(project));

/** The first line is a digest of the second, so that a damaged cache is not believed. */
function remember(project: string, known: Known): void {
  const text = JSON.stringify(known);
  unlessDiskFails(() => {
    makeFolder(dirname(cacheFile(project)));
    replaceFile(cacheFile(project), `${digest(text)}\n${text}`);
  });
}

function recall(project: string, hash: string): Known["files"] | undefined {
  const [check, text = ""] = unlessDiskFails(() => readFileSync(cacheFile(project), "utf8"))?.split("\n") ?? [];
  const known = check === digest(text) ? (JSON.parse(text) as Known) : undefined;
  return known?.hash === hash ? known.files : undefined;
}
