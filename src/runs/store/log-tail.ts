import { join } from "node:path";
import { worldSize } from "../../../schemas/launcher.ts";
import type { Plan } from "../../../schemas/plan.ts";
import type { Host } from "../../base/host.ts";

const CHUNK_BYTES = 1 << 20;

export function logPath(runDir: string, attempt: number, rank: number): string {
  return join(runDir, "attempts", String(attempt), "logs", `rank-${rank}.log`);
}

/** How many processes a plan starts, each with a log of its own. */
export function processCount({ launcher }: Plan): number {
  return { rank: worldSize(launcher), node: launcher.nodes, head: 1 }[launcher.mode];
}

/** Reads the logs of one attempt as they grow, in whole lines. */
export class LogTail {
  readonly #logs: { rank: number; path: string; offset: number; partial: Buffer }[];

  constructor(
    private readonly host: Host,
    runDir: string,
    readonly attempt: number,
    ranks: readonly number[],
  ) {
    this.#logs = ranks.map((rank) => ({
      rank,
      path: logPath(runDir, attempt, rank),
      offset: 0,
      partial: Buffer.alloc(0),
    }));
  }

  /** Hands over what is new. With `ended`, that includes a last line without its newline. */
  async read(onLine: (rank: number, line: string) => void, ended: boolean): Promise<void> {
    for (let more = true; more; ) {
      const chunks = await this.host.read(
        this.#logs.map(({ path, offset }) => ({ path, offset, length: CHUNK_BYTES })),
      );
      more = chunks.some((chunk) => chunk?.length === CHUNK_BYTES);
      for (const [index, log] of this.#logs.entries()) {
        const chunk = chunks[index] ?? Buffer.alloc(0);
        log.offset += chunk.length;
        const bytes = Buffer.concat([log.partial, chunk]);
        const end = ended && !more ? bytes.length : bytes.lastIndexOf("\n") + 1;
        // A progress bar can redraw one line for days.
        log.partial = bytes.subarray(Math.max(end, bytes.subarray(0, -1).lastIndexOf("\r") + 1));
        if (end === 0) continue;
        for (const line of bytes.toString("utf8", 0, end).replace(/\n$/, "").split("\n")) {
          onLine(log.rank, lastDrawn(line));
        }
      }
    }
  }
}

function lastDrawn(line: string): string {
  return line.split("\r").findLast((drawing) => drawing !== "") ?? "";
}
