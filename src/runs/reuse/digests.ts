import { lstatSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { digest, hashFile } from "../../base/digest.ts";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { cacheDir } from "../../base/install-paths.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { unlessMissing } from "../../base/missing.ts";
import { replaceFile } from "../../base/replace-file.ts";
import { type Archive, archiveDefect, recordedFiles } from "../code/archive.ts";

/** A file that was written this recently could be written again within one tick of its clock, unnoticed. */
const SETTLED_MILLISECONDS = { fine: 50, coarse: 2000 };

/** What a snapshot holds: a digest for each path. */
export type Manifest = ReadonlyMap<string, string>;

/** The digests of files and of snapshots. They are kept in the cache, so that what is unchanged is not read again. */
export class Digests {
  readonly #file: string;
  readonly #known: Map<string, [stamp: string, hash: string]>;
  readonly #manifests = new Map<string, Manifest | undefined>();
  #hasNews = false;

  constructor(project: string) {
    this.#file = join(cacheDir(), "digests", `${digest(project)}.json`);
    this.#known = readCached(this.#file) ?? new Map();
  }

  /** Undefined if there is no such file. Links are followed. */
  of(path: string): string | undefined {
    const stats = unlessMissing(() => statSync(path, { bigint: true }));
    if (!stats?.isFile()) return undefined;
    const stamp = [stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join();
    const known = this.#known.get(path);
    if (known?.[0] === stamp) return known[1];
    const isCoarse = stats.ctimeNs % 1_000_000_000n === 0n;
    const isSettled = Date.now() - Number(stats.ctimeMs) > SETTLED_MILLISECONDS[isCoarse ? "coarse" : "fine"];
    const hash = hashFile(path);
    if (isSettled) this.#known.set(path, [stamp, hash]);
    this.#hasNews ||= isSettled;
    return hash;
  }

  /** What a snapshot that was taken now would have for this path. */
  asRecorded(path: string): string | undefined {
    return unlessMissing(() => lstatSync(path))?.isSymbolicLink() ? `-> ${readlinkSync(path)}` : this.of(path);
  }

  /** Undefined if the archive is gone or damaged. */
  manifest(archive: Archive): Manifest | undefined {
    const { code_hash } = archive;
    const file = join(cacheDir(), "digests", `${digest(code_hash)}.snapshot.json`);
    let manifest = this.#manifests.get(code_hash) ?? readCached<string>(file);
    if (!manifest && !archiveDefect(archive)) {
      const files = recordedFiles(archive.file, () => true);
      manifest = new Map(files.map(({ path, link, hash }) => [path, link === undefined ? `${hash}` : `-> ${link}`]));
      writeCached(file, manifest);
    }
    this.#manifests.set(code_hash, manifest);
    return manifest;
  }

  save(): void {
    if (this.#hasNews) writeCached(this.#file, this.#known);
    this.#hasNews = false;
  }
}

function readCached<Value>(file: string): Map<string, Value> | undefined {
  try {
    return new Map(JSON.parse(readFileSync(file, "utf8")));
  } catch {
    return undefined;
  }
}

function writeCached(file: string, entries: ReadonlyMap<string, unknown>): void {
  unlessDiskFails(() => [makeFolder(dirname(file)), replaceFile(file, JSON.stringify([...entries]))]);
}
