import { setImmediate as yieldToEvents } from "node:timers/promises";
import type { EventOf, RunEvent } from "../../../schemas/events.ts";
import type { Plan } from "../../../schemas/plan.ts";
import type { CheckResult, ExitRecord, Outcome, State, Status } from "../../../schemas/run.ts";
import type { Assertion } from "../events/assertions.ts";
import { eventsOfOtherRanks, firstError } from "../events/first-error.ts";
import { History } from "../events/history.ts";
import { Tally } from "../events/tally.ts";
import type { RunFolder } from "../store/folder.ts";
import { type CallbackAccess, reviveCallbacks } from "./callback-code.ts";
import { describeEarlierAttempts } from "./earlier-attempts.ts";
import { Judge, type Progress, type Revived } from "./judge.ts";
import { interpretExit } from "./outcome.ts";
import { type Home, viewRun } from "./run-view.ts";

interface AdvanceOptions {
  onEvent?(event: RunEvent, attempt: number): void;
  /** Whether workers may still be writing. */
  isGrowing?: boolean;
}

type Exit = Pick<ExitRecord, "code" | "rank" | "cause" | "message" | "stop" | "outcome" | "failed_in_job">;

/** A long history is read in parts of this many events, between which timers and signals get their turn. */
const EVENTS_AT_ONCE = 2000;

/** Tails a run's events and calls its callbacks: live, in a job, or months later. */
export class Monitor {
  /** The exception behind a failure, once the attempt's end has been looked at. */
  error: EventOf<"error"> | undefined;
  tally = new Tally();
  readonly #history: History;
  readonly #plans: Plan[] = [];
  #callbacks: Revived[] | undefined;
  #judges: Judge[] = [];
  #failure: { message: string; attempt: number; step: number } | undefined;
  #earlierAttempts: NonNullable<Status["earlier_attempts"]> = [];

  /** Without `access` no callback is called, and the events are only added up. */
  constructor(
    readonly run: RunFolder,
    private readonly access: CallbackAccess | undefined,
  ) {
    this.#history = new History(run);
  }

  /** The latest attempt, as of the last `advance`. */
  get attempt(): number {
    return this.#history.attempt;
  }

  /** How much of that attempt's event file has been read. */
  get offset(): number {
    return this.#history.readers[this.attempt]?.offset ?? 0;
  }

  /** Takes in the events written since the last call. */
  async advance({ onEvent, isGrowing }: AdvanceOptions = {}): Promise<this> {
    await this.loadCallbacks();
    const latest = this.run.latestAttempt();
    let count = 0;
    for (const entry of this.#history.read({ isGrowing })) {
      if (++count % EVENTS_AT_ONCE === 0) await yieldToEvents();
      if (entry === "rewind") {
        this.#begin();
        continue;
      }
      const { event, attempt, fresh, afterDamage } = entry;
      this.tally.add(event, attempt);
      // An earlier attempt was judged while it ran, and a gap in its events would now fail it for nothing.
      for (const judge of afterDamage && attempt < latest ? [] : this.#judges) {
        if (judge.failure !== undefined) continue;
        const pending = judge.onEvent(event, this.#plan(attempt));
        if (pending) await pending;
        if (judge.failure !== undefined) this.#noteFailure(judge, event, attempt);
      }
      if (fresh) onEvent?.(event, attempt);
    }
    return this;
  }

  /** Gives the first callback whose code cannot be loaded, with the reason. */
  async loadCallbacks(): Promise<string | undefined> {
    if (!this.#callbacks) {
      const plan = this.#plan(this.run.latestAttempt());
      this.#callbacks = this.access ? await reviveCallbacks(this.run, plan, this.access) : [];
      this.#begin();
    }
    const missing = this.#callbacks.find((callback) => "unavailable" in callback);
    return missing && `the callback ${missing.name} cannot be run: ${missing.unavailable}`;
  }

  /** The first callback that has failed on an event, and why. */
  get failedCallback(): string | undefined {
    // Until a resumed attempt says where it begins, an earlier failure may yet be superseded.
    return this.#history.started || this.#failure?.attempt === this.attempt ? this.#failure?.message : undefined;
  }

  get hasFailedAssertion(): boolean {
    return this.#failedAssertions().some(({ attempt }) => this.#history.started || attempt === this.attempt);
  }

  /** Whether every callback could be loaded. If not, the result must not be stored as the run's status. */
  get complete(): boolean {
    return !this.#callbacks?.some((callback) => "unavailable" in callback);
  }

  /** Finds the exception that brought the attempt down, and keeps it in `error`. */
  findError(exit: Pick<ExitRecord, "code" | "rank">): EventOf<"error"> | undefined {
    const others = eventsOfOtherRanks(this.run, this.attempt).filter((event) => event.type === "error");
    this.error = firstError([...this.tally.inAttempt(this.attempt).errors, ...others], exit);
    return this.error;
  }

  liveStatus(state: State, message: string): Status {
    const unjudged = this.access ? [] : this.#plan(this.attempt).callbacks;
    const pending = unjudged.map(({ name }): CheckResult => ({ name, result: "pending", message: "" }));
    return this.#status({ state, message, checks: [...pending, ...this.#checks("going")], warnings: [] });
  }

  /** The status of an attempt whose supervisor has judged it. */
  recordedStatus(exit: Exit, outcome: Outcome): Status {
    this.findError(exit);
    return this.#status(outcome);
  }

  /** Judges the attempt that has ended. `home` is asked only if a callback looks at the run's files. */
  async judge(exit: Exit, home: () => Promise<Home>): Promise<Status> {
    const { attempt, readers } = this.#history;
    const { step, trainEnd } = this.tally.inAttempt(attempt);
    const stop = exit.outcome || "stop" in exit ? exit.stop : this.run.stopRequest(attempt);
    const verdict = interpretExit({ exit, stop, trainEnd, error: this.findError(exit), step });

    const endedWell = verdict.progress === "complete" || verdict.state === "stopped";
    if (endedWell) {
      const attempts = Array.from({ length: attempt + 1 }, (_, each) => this.#plan(each));
      const { view, rethrowTrouble } = viewRun(this.run, { step, reason: trainEnd?.reason, attempts }, home);
      for (const judge of this.#judges) await judge.conclude(this.#plan(attempt), view);
      rethrowTrouble();
    }
    const checks = this.#checks(verdict.progress);
    const warnings = readers.flatMap(({ file, torn }) =>
      torn ? `${file} ends in a torn line, which was left out` : [],
    );
    if (this.tally.dataRestartedAt !== undefined) {
      warnings.push(
        `the resume from step ${this.tally.dataRestartedAt} began its epoch's data again, so some batches were seen ` +
          "twice and others never. To avoid that, give the training loader state_dict and load_state_dict",
      );
    }
    const failedSteps = [this.#failure, ...this.#failedAssertions()].flatMap((failure) => failure?.step ?? []);
    const failed_at_step = failedSteps.length > 0 ? Math.min(...failedSteps) : undefined;
    const say = (state: State, message: string): Status =>
      this.#status({ state, message, checks, warnings, failed_at_step });

    const failed = checks.find(({ result }) => result === "failed");
    if (failed && endedWell) return say("failed", `${failed.name}: ${failed.message}`);
    if (exit.failed_in_job && endedWell) return say("failed", exit.failed_in_job);
    const unloaded = this.#callbacks?.find((callback) => "unavailable" in callback && !callback.untrusted);
    if (unloaded && verdict.state === "succeeded") {
      return say("unknown", `the workers ended well, but ${unloaded.name} could not be run`);
    }
    const { maxSteps } = this.tally;
    if (verdict.state === "succeeded" && maxSteps !== null && step < maxSteps && !trainEnd?.stopped_early) {
      warnings.push(
        `the program ended at step ${step}, before the max_steps of ${maxSteps} that it reported. ` +
          "To have such a run fail, add stepCounts() to the recipe's callbacks",
      );
    }
    return say(verdict.state, verdict.message);
  }

  #noteFailure(judge: Judge, { type }: RunEvent, attempt: number): void {
    // A checkpoint of the step at which training began or ended was saved before that event.
    const step = this.tally.step + Number(type === "train_start" || type === "train_end");
    this.#failure ??= { message: `${judge.callback.name}: ${judge.failure}`, attempt, step };
  }

  #failedAssertions(): Assertion[] {
    const others = eventsOfOtherRanks(this.run, this.attempt);
    return this.tally.assertions(this.attempt, others).filter(({ event }) => !event.ok);
  }

  #checks(progress: Progress): CheckResult[] {
    const damage = this.#history.readers[this.attempt]?.damage;
    return [
      ...this.#judges.map((judge) => judge.verdict(progress)),
      ...this.tally.checks(this.attempt, progress === "going" ? [] : eventsOfOtherRanks(this.run, this.attempt)),
      ...(damage && this.access ? [{ name: "events", result: "failed" as const, message: damage }] : []),
    ];
  }

  #status(facts: Pick<Status, "state" | "message" | "checks" | "warnings" | "failed_at_step">): Status {
    const { attempt, readers } = this.#history;
    const { step, trainEnd } = this.tally.inAttempt(attempt);
    if (this.#earlierAttempts.length < attempt) this.#earlierAttempts = describeEarlierAttempts(this.run, attempt);
    const gaps = readers
      .slice(0, attempt)
      .flatMap(({ damage }) => (damage ? `${damage}, so the rest of that attempt was not judged again` : []));
    return {
      id: this.run.id,
      state: facts.state,
      step,
      checks: facts.checks,
      attempt,
      message: facts.message,
      warnings: [...new Set([...facts.warnings, ...gaps, ...this.run.damage.values()])],
      ...(attempt > 0 && { earlier_attempts: this.#earlierAttempts }),
      ...(facts.failed_at_step !== undefined && { failed_at_step: facts.failed_at_step }),
      max_steps: this.tally.maxSteps,
      reason: trainEnd?.reason ?? null,
      events_bytes: this.offset,
      losses: [...this.tally.losses],
      metrics: { ...this.tally.metrics },
      ...(this.tally.monitor && { monitor: this.tally.monitor }),
      ...(this.tally.testMetrics.size > 0 && { test_metrics: [...this.tally.testMetrics] }),
    };
  }

  #begin(): void {
    this.#judges = (this.#callbacks ?? []).map((callback) => new Judge(callback));
    this.tally = new Tally();
    this.#failure = undefined;
  }

  #plan(attempt: number): Plan {
    this.#plans[attempt] ??= this.run.plan(attempt);
    return this.#plans[attempt];
  }
}
