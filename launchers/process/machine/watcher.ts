import { localHost } from "../../../src/base/local-host.ts";
import type { JobState, JobWatcher } from "../../../src/runs/launcher.ts";
import type { RunFolder } from "../../../src/runs/store/folder.ts";
import { jobState } from "./job-state.ts";

const POLL_MILLISECONDS = 100;
const IDLE_POLL_MILLISECONDS = 500;
/** Of a sweep's waiting points, this many of the first are looked at in each poll, and as many of the rest in turn. */
const SAMPLE = 5;

/** Tells how this machine's runs stand. Points start in order, so if a few still wait, so do the later ones. */
export class MachineWatcher implements JobWatcher {
  pollMilliseconds = POLL_MILLISECONDS;
  #pending = new WeakMap<RunFolder, JobState>();
  #polls = 0;

  async poll(runs: readonly RunFolder[]): Promise<JobState[]> {
    const waiting = runs.filter((run) => this.#pending.has(run));
    const from = (this.#polls++ * SAMPLE) % Math.max(1, waiting.length);
    for (const run of new Set([...waiting.slice(0, SAMPLE), ...waiting.slice(from, from + SAMPLE)])) {
      const state = await jobState(run);
      if (state.phase === "pending") this.#pending.set(run, state);
      else this.forget();
    }
    const states = await Promise.all(runs.map((run) => this.#pending.get(run) ?? jobState(run)));
    for (const [index, state] of states.entries()) {
      if (state.phase === "pending") this.#pending.set(runs[index] as RunFolder, state);
    }
    const isIdle = runs.length > SAMPLE && states.every(({ phase }) => phase === "pending");
    this.pollMilliseconds = isIdle ? IDLE_POLL_MILLISECONDS : POLL_MILLISECONDS;
    return states;
  }

  /** Has the next poll look at every run. */
  protected forget(): void {
    this.#pending = new WeakMap();
  }

  async home(run: RunFolder): ReturnType<JobWatcher["home"]> {
    return { host: localHost, dir: run.dir };
  }
}
