import { readdirSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { unlessDiskFails } from "../../../src/base/disk-failure.ts";
import type { WorkerExit } from "../../../src/supervisor/protocol.ts";

/** Reads the notes that `shell/task.sh` leaves as each worker ends. */
export class TaskReports {
  readonly #ranks = new Set<number>();

  constructor(private readonly dir: string) {}

  get count(): number {
    return this.#ranks.size;
  }

  /** The worker exits that have not been returned yet, with the first failure first. */
  readNew(): WorkerExit[] {
    // The files are listed before the link is read, since each failure tries to make the link before its file.
    const names = unlessDiskFails(() => readdirSync(this.dir)) ?? [];
    const first = names.length > 0 ? unlessDiskFails(() => readlinkSync(join(this.dir, "first"))) : undefined;
    const [code, rank, node] = first?.split(" ") ?? [];
    const exits = [
      ...(first ? [{ code: Number(code), rank: Number(rank), node: node || undefined }] : []),
      ...names.flatMap((name) => {
        const [, rank, code] = /^(\d+)\.(\d+)$/.exec(name) ?? [];
        return rank ? [{ code: Number(code), rank: Number(rank) }] : [];
      }),
    ];
    return exits.filter(({ rank }) => !this.#ranks.has(rank) && this.#ranks.add(rank));
  }

  /** NFS may answer a listing from its cache, until this machine changes the folder itself. */
  readLast(): WorkerExit[] {
    const probe = join(this.dir, ".probe");
    unlessDiskFails(() => [writeFileSync(probe, ""), rmSync(probe)]);
    return this.readNew();
  }
}
