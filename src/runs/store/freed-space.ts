import type { Host, StoredFile } from "../../base/host.ts";

/** Counts the bytes that removing files frees. A file with several hard links counts when its last link goes. */
export class FreedSpace {
  readonly #linksRemoved = new Map<Host, Map<string, number>>();

  /** Notes that these files, as they were measured before anything was removed, are gone. Returns the bytes freed. */
  remove(host: Host, files: readonly StoredFile[]): number {
    const removed = this.#linksRemoved.get(host) ?? new Map<string, number>();
    this.#linksRemoved.set(host, removed);
    let bytes = 0;
    for (const { inode, links, size } of files) {
      removed.set(inode, (removed.get(inode) ?? 0) + 1);
      if (removed.get(inode) === links) bytes += size;
    }
    return bytes;
  }
}
