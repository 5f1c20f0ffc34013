import type { ExecJob, Terminal } from "./job.ts";
import type { Workers } from "./workers.ts";

export const FORWARDED_SIGNALS = ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"] as const;
type Signal = (typeof FORWARDED_SIGNALS)[number];

/** Passes this process's signals on to the workers. USR1 and USR2 are messages; the others end the job. */
export class SignalRelay {
  /** Undefined between attempts, when any signal ends the job. */
  workers: Workers | undefined;
  /** The signal that is ending the job. */
  stop: Signal | undefined;
  readonly stopped: Promise<undefined>;
  readonly #received = new Set<Signal>();
  #onStop = (_: undefined): void => {};

  constructor(
    private readonly job: ExecJob,
    private readonly terminal: Terminal,
  ) {
    this.stopped = new Promise((resolve) => {
      this.#onStop = resolve;
    });
    for (const signal of FORWARDED_SIGNALS) process.on(signal, () => this.#relay(signal));
  }

  #relay(signal: Signal): void {
    const { workers, job } = this;
    const ends = !workers || !signal.startsWith("SIGUSR");
    const repeated = ends && this.#received.has(signal);
    this.#received.add(signal);
    if (repeated) {
      // `timeout` and closing terminals send theirs twice, so only Ctrl-C means more the second time.
      if (signal === "SIGINT") workers?.signal("SIGKILL");
      return;
    }
    // A data loader's processes would die before their rank had saved. Any other program may be a wrapper, though.
    const whom = job.python === undefined ? "groups" : "leaders";
    workers?.warn(signal, whom, job.graceSeconds);
    if (!ends) return;
    const hint = signal === "SIGINT" ? " Ctrl-C again kills them." : "";
    if (workers) this.terminal.notice(`${signal}: the workers have ${job.graceSeconds} s to end.${hint}`);
    workers?.killAfter(job.graceSeconds);
    this.stop ??= signal;
    this.#onStop(undefined);
  }
}
