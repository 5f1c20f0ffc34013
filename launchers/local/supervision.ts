import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { type ExitRecord, STOPPED_EXIT_CODE, type StopRequest } from "../../schemas/run.ts";
import { messageOf } from "../../src/base/errors.ts";
import type { JobState, Launch } from "../../src/runs/launcher.ts";
import { ALLOW_CHANGES_FILE } from "../../src/runs/store/folder.ts";
import { runAttempt } from "./attempt.ts";
import type { Placement } from "./commands.ts";
import { cancelledEarly, lost } from "./job-state.ts";

export interface Surroundings {
  /** Resolves when the run may start, or with the reason why it never will. */
  parents?: Promise<string | undefined>;
  /** Waits for the run's turn. */
  admit(): Promise<{ place(): Promise<Omit<Placement, "port" | "restarts">>; release(): void }>;
  /** Whether the run has failed a callback or an assertion. */
  hasFailedCheck(): Promise<boolean>;
}

/** One run that this process sees through: its wait, its attempt, and the restarts after a crash. */
export class Supervision {
  job: JobState = { phase: "pending" };
  readonly done: Promise<void>;
  /** Kept in memory as well as in the folder, so that a run on a full disk can still be stopped. */
  #request: StopRequest | undefined;

  constructor(
    private launch: Launch,
    private readonly surroundings: Surroundings,
  ) {
    this.done = this.#supervise().then(
      (exit) => this.#end(exit),
      (error) => this.#end(lost(`the launcher failed: ${messageOf(error)}`)),
    );
  }

  stop(request: StopRequest): void {
    this.#request = request;
  }

  stopRequest(): StopRequest | undefined {
    try {
      const written = this.launch.run.stopRequest(this.launch.attempt);
      return this.#request?.force ? this.#request : (written ?? this.#request);
    } catch {
      return this.#request;
    }
  }

  async #supervise(): Promise<ExitRecord> {
    const obstacle = await this.#awaitParents();
    if (obstacle !== undefined) return cancelledEarly(obstacle);

    const { place, release } = await this.surroundings.admit();
    try {
      if (this.stopRequest()) return cancelledEarly();
      const placement = await place();
      this.job = { phase: "running" };
      for (let restarts = 0; ; restarts++) {
        const ended = await runAttempt(this.launch, { ...placement, restarts }, () => this.stopRequest());
        if (!ended) return cancelledEarly();
        const exit: ExitRecord = { ...ended, time: Date.now() / 1000, cause: "exited" };
        if (!(await this.#deservesRestart(exit, restarts))) return exit;
        // The next attempt comes first, so that nobody sees the run as failed in between.
        const { run, attempt, plan } = this.launch;
        run.addAttempt(attempt + 1, plan, { allowChanges: existsSync(run.attemptPath(attempt, ALLOW_CHANGES_FILE)) });
        [this.launch, this.#request] = [{ run, attempt: attempt + 1, plan }, undefined];
        run.setExit(attempt, exit);
      }
    } finally {
      release();
    }
  }

  async #awaitParents(): Promise<string | undefined> {
    const { parents } = this.surroundings;
    if (!parents) return undefined;
    this.job = { phase: "pending", detail: "waiting for the run that it comes after" };
    const wait = { over: false };
    parents.then(() => Object.assign(wait, { over: true }));
    while (!wait.over && !this.stopRequest()) await sleep(200);
    return wait.over ? parents : undefined;
  }

  async #deservesRestart({ code }: ExitRecord, restarts: number): Promise<boolean> {
    if (code === 0 || code === STOPPED_EXIT_CODE || restarts >= this.launch.plan.launcher.max_restarts) return false;
    if (await this.surroundings.hasFailedCheck()) return false;
    return (this.stopRequest()?.reason ?? "stalled") === "stalled";
  }

  #end(exit: ExitRecord): void {
    try {
      this.launch.run.setExit(this.launch.attempt, exit);
      this.job = { phase: "ended" };
    } catch (error) {
      const message = `${exit.message ?? `the workers ended with code ${exit.code}`}; that could not be recorded: ${messageOf(error)}`;
      this.job = { phase: "ended", exit: lost(message) };
    }
  }
}
