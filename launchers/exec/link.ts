import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import type { AttemptResult, NodeAssignment } from "./job.ts";

export interface Introduction {
  id: string;
  nodes: number;
  ranksPerNode: number;
  nodeRank?: number;
}

/** Each attempt is: `ready` from every node, `start` to each, `ended` from each, and one `outcome` to all. */
export type Message =
  | ({ type: "ready" } & Introduction)
  | { type: "waiting"; present: number }
  | { type: "refused"; reason: string }
  | { type: "start"; place: NodeAssignment }
  | { type: "ended" | "outcome"; outcome: AttemptResult };

const KEEP_ALIVE_MILLISECONDS = 30_000;

/** A connection between two launchers, which carries one JSON message a line. */
export class Link {
  readonly #lines: AsyncIterator<string>;

  constructor(private readonly socket: Socket) {
    socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MILLISECONDS);
    const lines = createInterface({ input: socket });
    lines.on("error", () => {});
    socket.on("error", () => {}).on("close", () => lines.close());
    this.#lines = lines[Symbol.asyncIterator]();
  }

  send(message: Message): void {
    if (this.socket.writable) this.socket.write(`${JSON.stringify(message)}\n`);
  }

  /** Undefined once the other side has gone, or has shown that it is no launcher. */
  async receive(): Promise<Message | undefined> {
    try {
      return JSON.parse((await this.#lines.next()).value) ?? undefined;
    } catch {
      return undefined;
    }
  }

  close(): void {
    if (this.socket.connecting) this.socket.destroy();
    else this.socket.destroySoon();
  }
}
