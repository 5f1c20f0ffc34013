import type { Readable } from "node:stream";
import { ProcessGroups, type WorkerCommand } from "../process/process-groups.ts";

/** An open file's descriptor, this process's own stream, nowhere, or a pipe to read from `Workers.started`. */
export type Output = number | "inherit" | "ignore" | "pipe";

export interface WorkerOptions {
  outputs(command: WorkerCommand): { stdout: Output; stderr: Output };
  stdin?: "inherit" | "ignore";
  /** How long the other ranks get between TERM and KILL once one has failed. */
  failureGraceSeconds?: number;
}

export interface WorkersExit {
  /** The first failure's code, 128 + N for signal N; else 0. */
  code: number;
  rank?: number;
  /** Why the program could not be started. */
  message?: string;
  /** Set if that rank ended in answer to `warn`. */
  warned?: true;
}

/** This node's workers for one attempt, which end together as they do under torchrun. */
export class Workers {
  readonly started: { rank: number; stdout: Readable | null; stderr: Readable | null }[] = [];
  readonly exited: Promise<WorkersExit>;
  readonly #groups = new ProcessGroups();
  #result: WorkersExit = { code: 0 };
  /** Until when the workers are left to act on a signal that all of them got. */
  #warnedUntil = 0;
  #terminated = false;
  #deadlines: NodeJS.Timeout[] = [];

  constructor(
    commands: readonly WorkerCommand[],
    private readonly options: WorkerOptions,
  ) {
    this.exited = Promise.all(commands.map((command) => this.#run(command))).then(() => {
      for (const deadline of this.#deadlines) clearTimeout(deadline);
      this.#groups.reaper.dismiss();
      return this.#result;
    });
  }

  /** Signals every worker's whole process group, or with `leaders` only the processes that we started. */
  signal(signal: NodeJS.Signals, whom: "groups" | "leaders" = "groups"): void {
    this.#groups.signal(signal, whom);
  }

  /** Signals every worker. For `seconds`, one that ends badly is taken to have obeyed, and the rest get no TERM for it. */
  warn(signal: NodeJS.Signals, whom: "groups" | "leaders", seconds: number): void {
    this.#warnedUntil = performance.now() + seconds * 1000;
    if (signal !== "SIGTERM" || !this.#terminated) this.signal(signal, whom);
    this.#terminated ||= signal === "SIGTERM";
  }

  /** Ends the workers because a rank has failed, here or on another node. */
  abort(): void {
    if (performance.now() >= this.#warnedUntil) this.warn("SIGTERM", "groups", 0);
    this.killAfter(this.options.failureGraceSeconds ?? 0.5);
  }

  killAfter(seconds: number): void {
    if (this.#groups.living.size === 0) return;
    // Node fires a longer timer at once.
    this.#deadlines.push(setTimeout(() => this.signal("SIGKILL"), Math.min(seconds * 1000, 2 ** 31 - 1)));
  }

  async #run(command: WorkerCommand): Promise<void> {
    const outputs = this.options.outputs(command);
    const stdio = [this.options.stdin ?? "ignore", outputs.stdout, outputs.stderr];
    const { pid, stdout, stderr, exited } = this.#groups.start(command, stdio);
    if (pid !== undefined) this.started.push({ rank: command.rank, stdout, stderr });
    const exit = await exited;
    if (exit.code === 0 || this.#result.code !== 0) return;
    this.#result = performance.now() < this.#warnedUntil ? { ...exit, warned: true } : exit;
    this.abort();
  }
}
