import type { Socket } from "node:net";
import { createInterface } from "node:readline";

const KEEP_ALIVE_MILLISECONDS = 30_000;

/** A connection between the launchers of two nodes, which carries one JSON message a line. */
export class Link<Message> {
  readonly #lines: AsyncIterator<string>;

  constructor(readonly socket: Socket) {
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
