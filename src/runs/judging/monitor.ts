import { isAbsolute, join } from "node:path";
import { toSeconds } from "../../../schemas/duration.ts";
import type { EventOf, RunEvent } from "../../../schemas/events.ts";
import type { Plan } from "../../../schemas/plan.ts";
import type { CheckResult, ExitRecord, State, Status, StopRequest } from "../../../schemas/run.ts";
import { isRecipeError } from "../../base/errors.ts";
import type { Host } from "../../base/host.ts";
import type { RunView } from "../../recipe/callback.ts";
import { eventsOfOtherRanks, firstError } from "../events/first-error.ts";
import { History } from "../events/history.ts";
import { Tally } from "../events/tally.ts";
import type { JobState } from "../launcher.ts";
import type { RunFolder } from "../store/folder.ts";
import { type CallbackAccess, reviveCallbacks } from "./callback-code.ts";
import { Judge, type Progress, type Revived } from "./judge.ts";
import { outcomeOf } from "./outcome.ts";

export type EventListener = (event: RunEvent, attempt: number) => void;

/** Tails a run's events and calls its callbacks: live, in a job, or months later. */
export class Monitor {
  /** The exception behind a failure, once `status` has found one. */
  error: EventOf<"error"> | undefined;
  readonly #history: History;
  readonly #plans: Plan[] = [];
  #callbacks: Revived[] | undefined;
  #judges: Judge[] = [];
  #tally = new Tally();
  /** By a clock that stands still while the machine sleeps. */
  #lastNews = performance.now();
  #failedInAttempt: number | undefined;
  #failedAtStep: number | undefined;

  constructor(
    readonly run: RunFolder,
    private readonly access: CallbackAccess,
  ) {
    this.#history = new History(run);
  }

  /** Takes in the events written since the last call. */
  async advance(listener?: EventListener): Promise<void> {
    if (!this.#callbacks) {
      this.#callbacks = await reviveCallbacks(this.run, this.#plan(this.run.latestAttempt()), this.access);
      this.#begin();
    }
    for (const entry of this.#history.read()) {
      if (entry === "rewind") {
        this.#begin();
        continue;
      }
      const { event, attempt, fresh } = entry;
      this.#tally.add(event, attempt);
      for (const judge of this.#judges) {
        if (judge.failure !== undefined) continue;
        const pending = judge.onEvent(event, this.#plan(attempt));
        if (pending) await pending;
        if (judge.failure === undefined) continue;
        this.#failedInAttempt = attempt;
        this.#failedAtStep ??= this.#tally.step;
      }
      if (fresh) listener?.(event, attempt);
      this.#lastNews = performance.now();
    }
  }

  /** Why the job, if it is still running, should now be ended. */
  reasonToStop(): StopRequest | undefined {
    const { attempt, started } = this.#history;
    // Until a resumed attempt says where it begins, an earlier failure may yet be superseded.
    const counts = started || this.#failedInAttempt === attempt;
    const failed = counts && this.#judges.find((judge) => judge.failure !== undefined);
    if (failed) return { reason: "callback", message: `${failed.callback.name}: ${failed.failure}`, force: true };

    const limit = this.#plan(attempt).launcher.stall_timeout;
    if (limit === undefined || !started || performance.now() - this.#lastNews < toSeconds(limit) * 1000)
      return undefined;
    const message = `stalled: nothing was reported for ${toSeconds(limit)} s after step ${this.#tally.step} (launcher.stall_timeout)`;
    return { reason: "stalled", message, force: true };
  }

  /** Whether every callback's code was at hand. A judgement without some must not be stored as the run's. */
  get complete(): boolean {
    return !this.#callbacks?.some((callback) => "unavailable" in callback);
  }

  /** Whether a callback or an assertion in the worker has failed, which no restart would mend. */
  get hasFailedCheck(): boolean {
    const { attempt } = this.#history;
    const assertions = this.#tally.checks(attempt, eventsOfOtherRanks(this.run, attempt));
    return this.#failedInAttempt === attempt || assertions.some(({ result }) => result === "failed");
  }

  /** The judgement so far. `home` is asked only if a callback looks at the run's files. */
  async status(job: JobState, home: () => Promise<{ host: Host; dir: string }>): Promise<Status> {
    const { attempt } = this.#history;
    // A restart may have added an attempt since the launcher spoke.
    const exit = job.phase === "ended" ? (this.run.exit(attempt) ?? job.exit) : undefined;
    if (exit) return this.#conclude(exit, home);
    const state = job.phase === "ended" ? "running" : job.phase;
    return this.#status(state, job.detail ?? "", this.#checks("going", []), []);
  }

  async #conclude(exit: ExitRecord, home: () => Promise<{ host: Host; dir: string }>): Promise<Status> {
    const { attempt, readers } = this.#history;
    const { step, trainEnd, errors } = this.#tally.inAttempt(attempt);
    const others = eventsOfOtherRanks(this.run, attempt);
    this.error = firstError([...errors, ...others.filter((event) => event.type === "error")], exit);
    const outcome = outcomeOf({ exit, stop: this.run.stopRequest(attempt), trainEnd, error: this.error, step });

    const endedWell = outcome.progress === "complete" || outcome.state === "stopped";
    if (endedWell) {
      let trouble: unknown;
      const view = this.#view(trainEnd?.reason, home, (error) => (trouble ??= error));
      for (const judge of this.#judges) await judge.conclude(this.#plan(attempt), view);
      // A lost link is no verdict on the run.
      if (trouble) throw trouble;
    }
    const checks = this.#checks(outcome.progress, others);
    const failed = checks.find(({ result }) => result === "failed");
    const warnings = readers
      .filter((reader) => reader.torn)
      .map((reader) => `${reader.file} ends in a torn line, which was left out`);
    if (failed && endedWell) return this.#status("failed", `${failed.name}: ${failed.message}`, checks, warnings);
    if (exit.failed_in_job && endedWell) return this.#status("failed", exit.failed_in_job, checks, warnings);
    const unloaded = this.#callbacks?.find((callback) => "unavailable" in callback && !callback.untrusted);
    if (unloaded && outcome.state === "succeeded") {
      return this.#status("unknown", `the workers ended well, but ${unloaded.name} could not be run`, checks, warnings);
    }
    return this.#status(outcome.state, outcome.message, checks, warnings);
  }

  #checks(progress: Progress, others: readonly RunEvent[]): CheckResult[] {
    const damage = this.#history.readers.find((reader) => reader.damage)?.damage;
    return [
      ...this.#judges.map((judge) => judge.verdict(progress)),
      ...this.#tally.checks(this.#history.attempt, others),
      ...(damage ? [{ name: "events", result: "failed" as const, message: damage }] : []),
    ];
  }

  #status(state: State, message: string, checks: CheckResult[], warnings: string[]): Status {
    const { attempt, readers } = this.#history;
    const { step, trainEnd } = this.#tally.inAttempt(attempt);
    return {
      id: this.run.id,
      state,
      step,
      checks,
      attempt,
      message,
      warnings,
      failed_at_step: this.#failedAtStep,
      max_steps: this.#tally.maxSteps,
      reason: trainEnd?.reason ?? null,
      events_bytes: readers[attempt]?.offset ?? 0,
      losses: [...this.#tally.losses],
      metrics: { ...this.#tally.metrics },
    };
  }

  #view(
    reason: string | undefined,
    home: () => Promise<{ host: Host; dir: string }>,
    onTrouble: (error: unknown) => void,
  ): RunView {
    const at = async <T>(path: string, use: (host: Host, path: string) => Promise<T>): Promise<T> => {
      try {
        const { host, dir } = await home();
        return await use(host, isAbsolute(path) ? path : join(dir, path));
      } catch (error) {
        if (isRecipeError(error)) onTrouble(error);
        throw error;
      }
    };
    return {
      dir: this.run.dir,
      step: this.#tally.step,
      reason,
      attempts: Array.from({ length: this.#history.attempt + 1 }, (_, attempt) => this.#plan(attempt)),
      cleaned: this.run.record.cleaned ?? false,
      list: (subfolder) => at(subfolder, (host, path) => host.list(path)),
      read: (file) => at(file, async (host, path) => (await host.read([{ path }]))[0]?.toString()),
    };
  }

  #begin(): void {
    this.#judges = (this.#callbacks ?? []).map((callback) => new Judge(callback));
    this.#tally = new Tally();
    this.#failedInAttempt = undefined;
    this.#failedAtStep = undefined;
  }

  #plan(attempt: number): Plan {
    this.#plans[attempt] ??= this.run.plan(attempt);
    return this.#plans[attempt];
  }
}
