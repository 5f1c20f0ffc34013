import type { RunEvent } from "../../schemas/events.ts";
import type { Plan } from "../../schemas/plan.ts";
import type { State, Status } from "../../schemas/run.ts";

export interface RunStatus
  extends Pick<Status, "id" | "state" | "step" | "checks" | "attempt" | "message" | "metrics"> {
  /** Set by `wait()` when a worker has failed. */
  evidence?: Evidence;
}

/** What a failed worker left behind. */
export interface Evidence {
  /** The rank that failed first. */
  rank: number;
  /** The path of that rank's log. It is a path on `cluster`, if that is set. */
  log: string;
  cluster?: string;
  /** The Python exception that ended it. */
  traceback?: string;
  /** The end of the log, if there is no traceback. */
  logEnd?: string;
}

export interface AttemptEvent {
  attempt: number;
  event: RunEvent;
}

export interface Run {
  readonly id: string;
  readonly dir: string;
  /** The plan of the latest attempt at the time that the run was opened. */
  readonly plan: Plan;
  status(): Promise<RunStatus>;
  /** Resolves when the run has ended, however it did. */
  wait(): Promise<RunStatus>;
  /** Asks the run to save and stop, and waits for that. `force` kills it instead. */
  cancel(settings?: { force?: boolean }): Promise<RunStatus>;
  /** The events so far, across attempts, less those of steps that were done again. */
  events(): Iterable<RunEvent>;
  /** The events so far and then each new one, until the run ends or `signal` aborts. */
  follow(settings?: { signal?: AbortSignal }): AsyncIterable<AttemptEvent>;
  /** Starts a new attempt in the same folder, unless the run has nothing left to do. */
  resume(overrides?: readonly string[], settings?: ResumeSettings): Promise<Run>;
  /** Starts a new run with the plan and the code of this one's first attempt. `overrides` follow the original ones. */
  rerun(settings?: Omit<LaunchSettings, "cwd"> & { overrides?: readonly string[] }): Promise<Run>;
}

/** The methods do for every point what those of `Run` do for one. Statuses come in the order of `runs`. */
export interface Sweep {
  readonly id: string;
  readonly runs: readonly Run[];
  status(): Promise<RunStatus[]>;
  wait(): Promise<RunStatus[]>;
  cancel(settings?: { force?: boolean }): Promise<RunStatus[]>;
  /** `failed` takes only the points that have failed. */
  resume(
    overrides?: readonly string[],
    settings?: ResumeSettings & { failed?: boolean; maxParallel?: number },
  ): Promise<Sweep>;
  /** `overrides` may sweep, and then every point is repeated for each of their values. */
  rerun(settings?: Omit<SweepSettings, "cwd"> & { overrides?: readonly string[] }): Promise<Sweep>;
}

export interface LaunchSettings {
  /** A cluster of `recipe.yaml`. */
  on?: string;
  runDir?: string;
  /** Let a local run outlive this process. */
  detach?: boolean;
  /** Start although the checks that come first would refuse. */
  skipPreflight?: boolean;
  /** False starts at once, without waiting in the machine's GPU queue. */
  queue?: boolean;
  /** Start only once all of these have succeeded. A string is a name that `openRun` or `openSweep` takes. */
  after?: readonly (Run | Sweep | string)[];
  /** Where the project is looked for. */
  cwd?: string;
}

export interface SweepSettings extends LaunchSettings {
  /** How many points run at once. */
  maxParallel?: number;
  /** Sets of keys whose values are paired instead of crossed. */
  zip?: string[][];
}

export interface ResumeSettings {
  /** Accept changes that alter the results. */
  allowChanges?: boolean;
  /** Take today's recipe and code in place of the recorded ones. */
  currentCode?: boolean;
  /** Continue from the checkpoint of this step, and not from the newest. */
  fromStep?: number;
  /** Go on although the run's state is unknown, or a run that it was launched after has not succeeded. */
  force?: boolean;
  detach?: boolean;
  /** Start although the checks that come first would refuse. */
  skipPreflight?: boolean;
  /** False starts at once, without waiting in the machine's GPU queue. */
  queue?: boolean;
}

export interface OpenSettings {
  /** Run the custom callbacks of a run that someone else launched. */
  trust?: boolean;
  cwd?: string;
}

export interface ListSettings extends OpenSettings {
  state?: readonly State[];
  recipe?: string;
  /** A cluster's name, or `local`. */
  on?: string;
  /** A sweep's id, or the start of it. */
  sweep?: string;
  /** Only runs that were launched within this many seconds. */
  since?: number;
  /** Only runs that were launched more than this many seconds ago. */
  olderThan?: number;
  /** Ask the clusters about their unfinished runs. */
  refresh?: boolean;
}

export interface ListedRun extends RunStatus {
  dir: string;
  recipe: string;
  /** A cluster's name, or `local`. */
  place: string;
  /** When it was launched, in seconds since 1970. */
  created: number;
  /** `varied` holds the overrides that set this point apart. */
  sweep: { id: string; index: number; varied: string[] } | null;
  /** Set if the status is only the last that was heard from a cluster: when that was, in seconds since 1970. */
  asOf?: number;
}
