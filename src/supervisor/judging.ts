import type { ExitRecord, Outcome } from "../../schemas/run.ts";
import { messageOf } from "../base/errors.ts";
import { localHost } from "../base/local-host.ts";
import { type FailureOutput, failedRank, readFailureOutput } from "../runs/evidence.ts";
import type { CallbackAccess } from "../runs/judging/callback-code.ts";
import { Monitor } from "../runs/judging/monitor.ts";
import type { Launch } from "../runs/launcher.ts";
import type { AttemptFiles } from "./attempt-files.ts";
import type { AttemptFacts, Ending, Observation, WorkerExit } from "./protocol.ts";

const STORE_MILLISECONDS = 1000;

/** Reads one attempt's events for the supervisor, and runs the callbacks on them. */
export class AttemptJudge {
  readonly #monitor: Monitor;
  #reading: Promise<void> | undefined;
  #stored = { at: Number.NEGATIVE_INFINITY, offset: -1 };

  constructor(
    private readonly launch: Launch,
    private readonly files: AttemptFiles,
    access: CallbackAccess,
    private readonly observe: (observation: Observation) => void,
  ) {
    this.#monitor = new Monitor(launch.run, access);
  }

  get isReading(): boolean {
    return this.#reading !== undefined;
  }

  get failedCallback(): string | undefined {
    return this.#isCurrent ? this.#monitor.failedCallback : undefined;
  }

  /** Gives the reason if a callback's code cannot be loaded. */
  loadCallbacks(): Promise<string | undefined> {
    return this.#monitor.loadCallbacks();
  }

  /** Starts to read what is new, unless that is still going on. A callback may take any time, so nothing waits. */
  catchUp(): void {
    // An error that lasts is met again when the evidence is gathered, and fails the attempt then.
    this.#reading ??= this.#read(true)
      .catch(() => {})
      .finally(() => {
        this.#reading = undefined;
      });
  }

  async gather(exit: WorkerExit | undefined): Promise<AttemptFacts> {
    await this.#reading;
    await this.#read(false);
    const { tally, hasFailedAssertion } = this.#monitor;
    const { trainEnd } = tally.inAttempt(this.launch.attempt);
    return {
      startStep: tally.startStep,
      step: tally.hasSteps ? (trainEnd?.step ?? tally.savedStep ?? tally.step) : undefined,
      endReason: trainEnd?.reason,
      failedCallback: this.failedCallback,
      failedAssertion: hasFailedAssertion,
      // The worker gives no traceback with an error that it has explained itself.
      refusedInput: exit && this.#monitor.findError(exit)?.traceback === "",
      diskFull: exit && this.files.isDiskFull(),
    };
  }

  async judge(ending: Ending): Promise<Outcome> {
    const home = async () => ({ host: localHost, dir: this.launch.run.dir });
    const { state, message, checks, warnings, failed_at_step } = await this.#monitor.judge(ending, home);
    const isFinal = state !== "pending" && state !== "running" && state !== "unknown";
    return { state: isFinal ? state : "failed", message, checks, warnings, failed_at_step };
  }

  /** Undefined unless a worker has failed. */
  async failureOutput(ending: Ending): Promise<FailureOutput | undefined> {
    const { run, attempt } = this.launch;
    if (ending.cause !== "exited") return undefined;
    const failed = failedRank(ending, ending.stop, () => this.#monitor.findError(ending));
    return failed && readFailureOutput({ host: localHost, dir: run.dir }, attempt, failed);
  }

  /** Keeps `status.json` current, so that a listing of runs need not read their events. */
  storeProgress(): void {
    const { offset } = this.#monitor;
    const isDue = offset !== this.#stored.offset && performance.now() - this.#stored.at >= STORE_MILLISECONDS;
    if (!isDue || !this.#isCurrent || this.isReading) return;
    this.#stored = { at: performance.now(), offset };
    this.launch.run.storeStatus(this.#monitor.liveStatus("running", ""));
  }

  storeOutcome(exit: ExitRecord): void {
    if (exit.outcome && this.#isCurrent) this.launch.run.storeStatus(this.#monitor.recordedStatus(exit, exit.outcome));
  }

  /** False while the earlier attempts are being read, and once another process has begun a later one. */
  get #isCurrent(): boolean {
    return this.#monitor.attempt === this.launch.attempt;
  }

  async #read(isGrowing: boolean): Promise<void> {
    let hasSaved = false;
    await this.#monitor.advance({
      isGrowing,
      onEvent: (event, attempt) => {
        const isOurs = attempt === this.launch.attempt;
        hasSaved ||= isOurs && event.type === "checkpoint";
        this.observe({ type: "event", event, attempt: isOurs ? "this" : "earlier" });
      },
    });
    if (hasSaved && this.failedCallback === undefined) this.files.noteJudged(this.#monitor.offset);
  }
}

export function failedOutcome(error: unknown): Outcome {
  return { state: "failed", message: `the run could not be judged: ${messageOf(error)}`, checks: [], warnings: [] };
}
