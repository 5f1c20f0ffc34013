import { existsSync } from "node:fs";
import { computingProcesses } from "../../../src/python/gpus.ts";

/** nvidia-smi is costly, so it is asked seldom while the processes that it named can be seen to live. */
const MILLISECONDS = { unseen: 600, seen: 3000 };

/** Tells which GPUs have a program computing on them. */
export class ComputingPrograms {
  #last: { at: number; processes: Awaited<ReturnType<typeof computingProcesses>>; wereSeen: boolean } | undefined;

  /** An answer from before `since`, a time of `performance.now()`, will not do. */
  async gpus(since = 0): Promise<Set<string>> {
    let last = this.#last;
    const areSeen = ({ pid }: { pid: number }): boolean => existsSync(`/proc/${pid}`);
    const hasOneEnded = last?.wereSeen && !last.processes.every(areSeen);
    const lasts = last?.wereSeen ? MILLISECONDS.seen : MILLISECONDS.unseen;
    if (!last || hasOneEnded || last.at < since || performance.now() - last.at > lasts) {
      const processes = await computingProcesses();
      last = { at: performance.now(), processes, wereSeen: processes.every(areSeen) };
      this.#last = last;
    }
    return new Set(last.processes.map(({ gpu }) => gpu));
  }
}
