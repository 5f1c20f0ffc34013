import type { EventOf, MonitoredMetric, RunEvent } from "../../../schemas/events.ts";
import type { CheckResult } from "../../../schemas/run.ts";
import { type Assertion, Assertions } from "./assertions.ts";

const MOST_LOSSES = 48;
const VALIDATION_LOSS = /^(val|valid|validation|eval)[_/]loss$/;

/** What a run's events add up to, apart from any callback. */
export class Tally {
  step = 0;
  maxSteps: number | null = null;
  /** The step that the latest attempt began from, and that of the newest checkpoint to resume from. */
  startStep = 0;
  savedStep: number | undefined;
  /** Whether any event has given a step. */
  hasSteps = false;
  /** The latest value of each. */
  readonly metrics: Record<string, unknown> = {};
  readonly testMetrics = new Set<string>();
  monitor: MonitoredMetric | undefined;
  /** Whether a framework's Trainer was attached to. */
  isAttached = false;
  /** The first step at which a resume began its epoch's data again. */
  dataRestartedAt: number | undefined;
  /** The loss at evenly spaced steps, thinned out as the run grows. */
  losses: number[] = [];
  #lossesSeen = 0;
  #stride = 1;
  #attempt = 0;
  #trainEnd: EventOf<"train_end"> | undefined;
  #errors: EventOf<"error">[] = [];
  readonly #assertions = new Assertions();

  add(event: RunEvent, attempt: number): void {
    if (attempt !== this.#attempt) [this.#attempt, this.#trainEnd, this.#errors] = [attempt, undefined, []];
    this.hasSteps ||= typeof event.step === "number";
    this.#assertions.add(event, attempt);
    switch (event.type) {
      case "checkpoint":
        if (event.resumable) this.savedStep = event.step;
        break;
      case "train_start":
        this.startStep = event.step;
        this.monitor = event.monitor;
        if (event.restarts_data) this.dataRestartedAt ??= event.step;
        this.isAttached ||= event.fit !== undefined;
        [this.step, this.maxSteps, this.#trainEnd] = [event.step, event.max_steps ?? null, undefined];
        break;
      case "step":
        this.step = event.step;
        if (event.loss != null) this.#sample(event.loss);
        Object.assign(this.metrics, event.metrics);
        for (const name of ["loss", "lr", "grad_norm", "tokens_per_s"] as const) {
          if (event[name] != null) this.metrics[name] = event[name];
        }
        break;
      case "validation":
        Object.assign(this.metrics, event.metrics);
        if (this.isAttached) this.monitor ??= lossAmong(event.metrics);
        break;
      case "test":
        Object.assign(this.metrics, event.metrics);
        for (const name of Object.keys(event.metrics)) this.testMetrics.add(name);
        break;
      case "train_end":
        [this.step, this.#trainEnd] = [event.step, event];
        break;
      case "result":
        if (typeof event.value === "number") this.metrics.result = event.value;
        break;
      case "error":
        this.#errors.push(event);
    }
  }

  inAttempt(attempt: number): { step: number; trainEnd?: EventOf<"train_end">; errors: EventOf<"error">[] } {
    const { step } = this;
    return attempt === this.#attempt ? { step, trainEnd: this.#trainEnd, errors: this.#errors } : { step, errors: [] };
  }

  /** The assertions made inside the workers that still count. */
  assertions(latest: number, otherRanks: readonly RunEvent[]): Assertion[] {
    // A program that has done no step has nothing to carry over, so each of its attempts stands alone.
    return this.#assertions.list(latest, otherRanks).filter(({ attempt }) => attempt === latest || this.step > 0);
  }

  /** Their results, with the failed ones of other ranks laid over rank 0's. */
  checks(latest: number, otherRanks: readonly RunEvent[]): CheckResult[] {
    const byName = new Map(this.assertions(latest, otherRanks).map(({ event }) => [event.name, event]));
    return [...byName.values()].map(({ name, ok, message }) => ({ name, result: ok ? "passed" : "failed", message }));
  }

  #sample(loss: number): void {
    if (this.#lossesSeen++ % this.#stride === 0) this.losses.push(Number(loss.toPrecision(4)));
    if (this.losses.length <= MOST_LOSSES) return;
    this.losses = this.losses.filter((_, index) => index % 2 === 0);
    this.#stride *= 2;
  }
}

/** A program that monitors nothing is judged by its validation loss. */
function lossAmong(metrics: object): MonitoredMetric | undefined {
  const name = Object.keys(metrics).find((each) => VALIDATION_LOSS.test(each));
  return name === undefined ? undefined : { name, mode: "min" };
}
