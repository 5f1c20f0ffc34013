// What the end of a trial means for the search, and how the search itself ends.
import type { Status } from "../../../schemas/run.ts";
import type { Progress, SearchEnd, SearchRecord, Trial } from "../../../schemas/search.ts";
import { endedAsPlanned } from "../../api/success.ts";
import { signalOf } from "../../base/signals.ts";
import { counted } from "../../base/wording.ts";
import type { RunFolder } from "../../runs/store/folder.ts";

/** Until a trial has succeeded, failures are more likely the program's fault than their points'. */
const MOST_FAILURES = { atFirst: 5, later: 10 };
const MOST_REFUSALS = 200;

/** What cut a trial short, unless its end says something about its point. */
export function interruptionOf(run: RunFolder, status: Status): "request" | "accident" | "kill" | undefined {
  if (endedAsPlanned(status) || status.state === "pruned") return undefined;
  if (status.state !== "failed") return "request";
  const exit = run.exit(status.attempt);
  if (!exit || exit.cause === "lost" || exit.cause === "preempted") return "accident";
  // If the driver survived, this trial ran out of memory. Otherwise one kill may have ended both.
  return signalOf(exit.code) === "SIGKILL" && !exit.stop ? "kill" : undefined;
}

/** Counts what has gone wrong in a row. A resume starts from zero, since the user may have fixed the cause. */
export class Streaks {
  #failures: Trial[] = [];
  #refusals: string[] = [];
  #lacksMetric = false;

  noteLaunch(): void {
    this.#refusals = [];
  }

  noteRefusal(message: string): void {
    this.#refusals.push(message);
  }

  noteOutcome(trial: Trial, { lacksMetric }: { lacksMetric: boolean }): void {
    this.#failures = trial.outcome === "failed" ? [...this.#failures, trial] : [];
    this.#lacksMetric = lacksMetric;
  }

  /** Why no more trials should start. */
  obstacle({ trials }: Progress): string | undefined {
    const isProven = trials.some(({ outcome }) => outcome === "succeeded");
    const last = this.#failures.at(-1)?.message;
    if (this.#lacksMetric && !isProven) return `a trial finished without a value. ${last}`;
    if (this.#failures.length >= (isProven ? MOST_FAILURES.later : MOST_FAILURES.atFirst)) {
      return `${this.#failures.length} trials in a row failed. The last: ${last}`;
    }
    if (this.#refusals.length < MOST_REFUSALS) return undefined;
    return `${MOST_REFUSALS} points in a row were refused. The last: ${this.#refusals.at(-1)}`;
  }
}

/** The end of a search that has nothing more to start or to wait for. */
export function finalEnd({ grid }: SearchRecord, { trials }: Progress, obstacle: string | undefined): SearchEnd {
  if (obstacle) return { state: "failed", message: obstacle };
  const count = (outcome: Trial["outcome"]): number => trials.filter((trial) => trial.outcome === outcome).length;
  if (count(undefined) > 0) {
    return { state: "stopped", message: `${counted(count(undefined), "trial")} did not run to the end` };
  }
  if (count("succeeded") === 0) return { state: "failed", message: "no trial succeeded" };
  // A grid is meant to measure every point, so it fails as any other sweep does.
  if (grid && count("failed") > 0) return { state: "failed", message: `${counted(count("failed"), "point")} failed` };
  return { state: "succeeded", message: "" };
}
