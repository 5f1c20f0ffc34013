import { closeSync, existsSync, fstatSync, futimesSync, linkSync, openSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { digest } from "../../base/digest.ts";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { cacheDir } from "../../base/install-paths.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { unlessMissing } from "../../base/missing.ts";

const BEAT_SECONDS = 2;
/** A heartbeat that has stood still for this long has stopped. */
export const SILENCE_SECONDS = 3 * BEAT_SECONDS;

/**
 * Shows that this process lives, by changing the time of a file in each attempt that it supervises. That needs no disk
 * space. The files are links to one another where they can be, so a sweep of any size costs one call a beat.
 */
export class Heartbeat {
  readonly #descriptors: number[] = [];
  /** The files that are links to the last descriptor's. */
  #linked = new Set<string>();
  readonly #timer = setInterval(() => this.#beat(), BEAT_SECONDS * 1000).unref();

  add(file: string): void {
    if (this.#linked.has(file)) return;
    const [twin] = this.#linked;
    const wasLinked = twin !== undefined && unlessDiskFails(() => linkSync(twin, file) ?? true);
    const descriptor = wasLinked ? undefined : unlessDiskFails(() => openSync(file, "a"));
    if (descriptor !== undefined) {
      this.#descriptors.push(descriptor);
      this.#linked = new Set();
    }
    if (wasLinked || descriptor !== undefined) this.#linked.add(file);
  }

  remove(file: string): void {
    this.#linked.delete(file);
    unlessDiskFails(() => rmSync(file, { force: true }));
    if (this.#linked.size === 0 && this.#descriptors.length > 0) this.#closeUnlinked();
  }

  stop(): void {
    clearInterval(this.#timer);
    for (const descriptor of this.#descriptors.splice(0)) unlessDiskFails(() => closeSync(descriptor));
  }

  #closeUnlinked(): void {
    const unlinked = this.#descriptors.filter((descriptor) => !unlessDiskFails(() => fstatSync(descriptor).nlink));
    for (const descriptor of unlinked) {
      this.#descriptors.splice(this.#descriptors.indexOf(descriptor), 1);
      unlessDiskFails(() => closeSync(descriptor));
    }
  }

  #beat(): void {
    const now = new Date();
    for (const descriptor of this.#descriptors) unlessDiskFails(() => futimesSync(descriptor, now, now));
  }
}

/** What this process last saw of each heartbeat, and when by its own clock that changed. */
const seen = new Map<string, { beat: number | undefined; at: number; hasMoved: boolean }>();

/** Whether a heartbeat moves. Its time is only compared with itself, so a first look takes a few seconds. */
export async function isBeating(file: string): Promise<boolean> {
  for (;;) {
    const [beat, now, before] = [readBeat(file), performance.now(), seen.get(file)];
    const look = before && before.beat === beat ? before : { beat, at: now, hasMoved: Boolean(before && beat) };
    seen.set(file, look);
    // The note spares later commands the wait, for as long as nothing changes.
    const note = join(cacheDir(), "silent", digest(`${file} ${beat}`));
    if (now - look.at > SILENCE_SECONDS * 1000) {
      unlessDiskFails(() => [makeFolder(dirname(note)), writeFileSync(note, "")]);
      return false;
    }
    if (look.hasMoved) return true;
    if (existsSync(note)) return false;
    await sleep(100);
  }
}

/** Opening the file makes NFS ask its server, where `stat` alone would answer from its cache. */
export function readBeat(file: string): number | undefined {
  const descriptor = unlessMissing(() => openSync(file, "r"));
  if (descriptor === undefined) return undefined;
  try {
    return fstatSync(descriptor).mtimeMs;
  } finally {
    closeSync(descriptor);
  }
}
