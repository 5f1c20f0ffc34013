// Reading the tar file of a snapshot.
import { createHash } from "node:crypto";
import { statSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { list } from "tar";
import { hashFile } from "../../base/digest.ts";
import { UsageError } from "../../base/errors.ts";
import { unlessMissing } from "../../base/missing.ts";

/** Where a snapshot keeps a recipe that is not wholly inside its project. */
export const OUTSIDE = ".recipe/sources";

export interface Archive {
  file: string;
  code_hash: string;
}

export interface RecordedFile {
  /** Relative to the project. */
  path: string;
  size: number;
  mode: number;
  /** The target, for a symbolic link. */
  link?: string;
  /** SHA-256 of the content, where that was asked for. */
  hash?: string;
}

/** The points of a sweep hold hard links to one file, which is hashed once unless it is written to. */
const checked = new Set<string>();

/** What is wrong with an archive. Undefined if it has the hash that it was recorded with. */
export function archiveDefect({ file, code_hash }: Archive): "gone" | "damaged" | undefined {
  const stats = unlessMissing(() => statSync(file));
  if (!stats) return "gone";
  const identity = [code_hash, stats.dev, stats.ino, stats.size, stats.mtimeMs, stats.ctimeMs].join();
  if (!checked.has(identity) && hashFile(file) !== code_hash) return "damaged";
  checked.add(identity);
  return undefined;
}

export function checkArchive(archive: Archive): void {
  const defect = archiveDefect(archive);
  if (!defect) return;
  throw new UsageError(
    `The recorded code, ${archive.file}, is ${defect}. To go on with today's code, use \`recipe resume --current-code\` or launch again with \`recipe run\`.`,
  );
}

/** The files and symbolic links in an archive. */
export function recordedFiles(file: string, wantsHash: (path: string) => boolean = () => false): RecordedFile[] {
  const files: RecordedFile[] = [];
  list({
    file,
    sync: true,
    onReadEntry(entry) {
      if (entry.type === "Directory") return;
      const { path, size, mode = 0o644 } = entry;
      const recorded: RecordedFile = { path, size, mode };
      files.push(recorded);
      if (entry.type === "SymbolicLink") recorded.link = entry.linkpath;
      else if (wantsHash(path)) {
        const hash = createHash("sha256");
        entry.on("data", (chunk) => hash.update(chunk));
        entry.on("end", () => {
          recorded.hash ??= hash.digest("hex");
        });
      }
    },
  });
  // Unpacking a link that has recorded files behind it would write them through it, over the originals.
  const folders = new Set(files.flatMap(({ path }) => foldersAbove(path)));
  return files.filter(({ path }) => !folders.has(path));
}

/** The mode for an archive, which nobody may read who may not read every file in it. */
export function archiveMode(file: string): number {
  return recordedFiles(file).reduce((mode, entry) => (entry.link ? mode : mode & (entry.mode | 0o400)), 0o444);
}

/** The symbolic links in an archive that lead to something which it does not hold. */
export function linksOutOf(file: string): string[] {
  const files = recordedFiles(file);
  const held = new Set([".", ...files.flatMap(({ path }) => [path, ...foldersAbove(path)])]);
  const leadsOut = ({ path, link }: RecordedFile): boolean =>
    link !== undefined && (isAbsolute(link) || !held.has(join(dirname(path), link, ".")));
  return files.filter(leadsOut).map(({ path }) => path);
}

/** The folders that a relative path lies in, outermost first. */
export function foldersAbove(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}
