import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { worldSize } from "../../../schemas/launcher.ts";
import type { Plan } from "../../../schemas/plan.ts";
import type { Host } from "../../base/host.ts";
import { LineBuffer } from "../../base/lines.ts";

/** One read takes about this much from all the ranks together. On a cluster, each read is a round trip. */
const READ_BYTES = 1 << 20;
/** The most that a sink is handed at once, and the least that is asked of one log. */
const PIECE_BYTES = 1 << 15;

export function logPath(runDir: string, attempt: number, rank: number): string {
  return join(runDir, "attempts", String(attempt), "logs", `rank-${rank}.log`);
}

/** How many processes a plan starts, each with a log of its own. */
export function processCount({ launcher }: Plan): number {
  return { rank: worldSize(launcher), node: launcher.nodes, head: 1 }[launcher.mode];
}

/** Where the bytes of logs go. */
export interface LogSink {
  /** Nothing more is read until this has settled, so a slow reader costs no memory. */
  write(rank: number, bytes: Buffer): void | Promise<void>;
  /** Take the bytes as they come, and not in whole lines. This suits a log that is shown by itself. */
  raw?: boolean;
  /** Ends the reading, however much is left. */
  signal?: AbortSignal;
}

/** Reads the logs of one attempt as they grow. */
export class LogTail {
  readonly #logs: { rank: number; path: string; offset: number; lines: LineBuffer; endsInNewline: boolean }[];

  constructor(
    private readonly host: Host,
    runDir: string,
    readonly attempt: number,
    ranks: readonly number[],
  ) {
    this.#logs = ranks.map((rank) => {
      return { rank, path: logPath(runDir, attempt, rank), offset: 0, lines: new LineBuffer(), endsInNewline: true };
    });
  }

  /** Hands over what is new. With `ended`, a last line that lacks its newline is given one. */
  async read(sink: LogSink, ended: boolean): Promise<void> {
    const length = Math.max(PIECE_BYTES, Math.floor(READ_BYTES / this.#logs.length));
    for (let more = true; more; ) {
      const chunks = await this.host.read(this.#logs.map(({ path, offset }) => ({ path, offset, length })));
      more = chunks.some((chunk) => chunk?.length === length);
      for (const [index, log] of this.#logs.entries()) {
        const chunk = chunks[index] ?? Buffer.alloc(0);
        for (let start = 0; start < chunk.length; start += PIECE_BYTES) {
          if (sink.signal?.aborted) return;
          const piece = chunk.subarray(start, start + PIECE_BYTES);
          log.offset += piece.length;
          log.endsInNewline = piece.at(-1) === 0x0a;
          const bytes = sink.raw ? piece : log.lines.push(piece);
          if (bytes.length > 0) await sink.write(log.rank, bytes);
        }
      }
      // Local reads and writes may all finish at once, which would leave signals and timers no turn.
      if (more) await nextTurn();
    }
    for (const log of ended ? this.#logs.filter(({ endsInNewline }) => !endsInNewline) : []) {
      log.endsInNewline = true;
      await sink.write(log.rank, sink.raw ? Buffer.from("\n") : log.lines.end());
    }
  }
}
