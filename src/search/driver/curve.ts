import { History } from "../../runs/events/history.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { REDUCTION_FACTOR } from "./study.ts";

/** Trials are first compared after this part of their steps. Earlier than that, values say little about the end. */
const FIRST_RUNG = 1 / 8;

/** The steps at which trials of this length are compared. Stopping one in its second half would save little. */
export function rungsOf(horizon: number): number[] {
  const rungs: number[] = [];
  const first = Math.max(1, Math.round(horizon * FIRST_RUNG));
  for (let step = first; step <= horizon / 2; step *= REDUCTION_FACTOR) rungs.push(step);
  return rungs;
}

/** The values that a run has reported of one metric, as its events come. */
export class Curve {
  /** How many steps the run has said that it will take. */
  length: number | undefined;
  #points: { step: number; value: number }[] = [];
  readonly #history: History;

  constructor(
    run: RunFolder,
    private readonly metric: string,
  ) {
    this.#history = new History(run);
  }

  advance({ isGrowing }: { isGrowing: boolean }): void {
    for (const entry of this.#history.read({ isGrowing })) {
      if (entry === "rewind") {
        this.#points = [];
        continue;
      }
      const { event } = entry;
      if (event.type === "train_start") this.length = event.max_steps ?? undefined;
      if (event.type !== "step" && event.type !== "validation") continue;
      const isOwnField = event.type === "step" && this.metric !== "step";
      const value = event.metrics[this.metric] ?? (isOwnField ? event[this.metric] : undefined);
      if (typeof value === "number") this.#points.push({ step: event.step, value });
    }
  }

  /** The first report from this step on. It does not depend on when it is asked for, so pruning is repeatable. */
  from(step: number): { step: number; value: number } | undefined {
    return this.#points.find((point) => point.step >= step);
  }
}
