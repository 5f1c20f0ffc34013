import type { RunEvent } from "../../schemas/events.ts";
import type { Plan } from "../../schemas/plan.ts";
import type { Status } from "../../schemas/run.ts";

export type RunStatus = Pick<Status, "id" | "state" | "step" | "checks" | "attempt" | "message" | "metrics">;

export interface Run {
  readonly id: string;
  readonly dir: string;
  /** The plan of the latest attempt at the time that the run was opened. */
  readonly plan: Plan;
  status(): Promise<RunStatus>;
  /** Resolves when the run has ended, however it did. */
  wait(): Promise<RunStatus>;
  /** Asks the run to save and stop, and waits for that. */
  cancel(): Promise<RunStatus>;
  /** The events so far, across attempts, less those of steps that were done again. */
  events(): Iterable<RunEvent>;
}

export interface LaunchSettings {
  /** A cluster of `recipe.yaml`. */
  on?: string;
  runDir?: string;
  /** Let a local run outlive this process. */
  detach?: boolean;
  /** Where the project is looked for. */
  cwd?: string;
}

export interface OpenSettings {
  /** Run the custom callbacks of a run that someone else launched. */
  trust?: boolean;
  cwd?: string;
}
