import type { Launcher } from "../launcher.ts";
import type { RunFolder } from "./folder.ts";
import { type LogSink, LogTail, processCount } from "./log-tail.ts";

/** A run's logs from one attempt onwards, across restarts and requeues. */
export class LogFollower {
  #tail: LogTail | undefined;

  constructor(
    private readonly run: RunFolder,
    private readonly launcher: Pick<Launcher, "home">,
    private attempt: number,
    private readonly sink: LogSink,
    private readonly rank?: number,
  ) {}

  async catchUp(latest: number, ended: boolean): Promise<void> {
    for (; this.attempt <= latest; this.attempt++) {
      if (this.#tail?.attempt !== this.attempt) {
        const { host, dir } = await this.launcher.home(this.run);
        const all = Array.from({ length: processCount(this.run.plan(this.attempt)) }, (_, rank) => rank);
        this.#tail = new LogTail(host, dir, this.attempt, this.rank === undefined ? all : [this.rank]);
      }
      await this.#tail.read(this.sink, ended || this.attempt < latest);
      if (this.attempt === latest) return;
    }
  }
}
