import type { RunEvent } from "../../schemas/events.ts";
import type { Plan } from "../../schemas/plan.ts";
import type { State, Status } from "../../schemas/run.ts";

/** How a run stands. `checks` holds the verdict of each callback, and `metrics` the latest value of each metric. */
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
  /** The cluster that the run is on. */
  cluster?: string;
  /** The Python exception that ended it. */
  traceback?: string;
  /** The end of the log, if there is no traceback. */
  logEnd?: string;
}

/** An event, with the number of the attempt that wrote it. */
export interface AttemptEvent {
  attempt: number;
  event: RunEvent;
}

/** A run that has been launched, on this machine or on a cluster. */
export interface Run {
  readonly id: string;
  /** The run folder on this machine. */
  readonly dir: string;
  /** The plan of the latest attempt at the time that the run was opened. */
  readonly plan: Plan;
  /** Gives the run's status as it is now. */
  status(): Promise<RunStatus>;
  /** Waits until the run has ended. A run that fails does not throw: its state is `failed`. */
  wait(): Promise<RunStatus>;
  /** Asks the run to save and stop, and waits for that. `force` kills it instead. */
  cancel(settings?: { force?: boolean }): Promise<RunStatus>;
  /** Gives the events so far, from all attempts. If a step was repeated after a resume, only its last events count. */
  events(): Iterable<RunEvent>;
  /** Gives the events so far and then each new one, until the run ends or `signal` aborts. */
  follow(settings?: { signal?: AbortSignal }): AsyncIterable<AttemptEvent>;
  /** Starts a new attempt in the same folder, unless the run has nothing left to do. */
  resume(overrides?: readonly string[], settings?: ResumeSettings): Promise<Run>;
  /** Starts a new run with the plan and the code of this one's first attempt. `overrides` follow the original ones. */
  rerun(settings?: Omit<LaunchSettings, "cwd"> & { overrides?: readonly string[] }): Promise<Run>;
}

/** A sweep that has been launched. Its methods do for every point what those of `Run` do for one. Statuses come in the order of `runs`. */
export interface Sweep {
  readonly id: string;
  readonly runs: readonly Run[];
  status(): Promise<RunStatus[]>;
  wait(): Promise<RunStatus[]>;
  cancel(settings?: { force?: boolean }): Promise<RunStatus[]>;
  /** With `failed`, it resumes only the points that have failed. */
  resume(
    overrides?: readonly string[],
    settings?: ResumeSettings & { failed?: boolean; maxParallel?: number },
  ): Promise<Sweep>;
  /** `overrides` may sweep, and then every point is repeated for each of their values. */
  rerun(settings?: Omit<SweepSettings, "cwd"> & { overrides?: readonly string[] }): Promise<Sweep>;
}

/** Where and when a new run starts. */
export interface LaunchSettings {
  /** The name of a cluster in `recipe.yaml`. Without it, the run is on this machine. */
  on?: string;
  /** The run folder, or for a sweep the folder that holds its runs. */
  runDir?: string;
  /** Let a local run outlive this process. */
  detach?: boolean;
  /** Start even if the pre-flight checks would refuse the run. */
  skipPreflight?: boolean;
  /** If false, start at once, without waiting in the machine's GPU queue. */
  queue?: boolean;
  /** Start only once all of these have succeeded. A string is a name that `openRun` or `openSweep` takes. */
  after?: readonly (Run | Sweep | string)[];
  /** The folder in which to look for the project. It is the current folder if unset. */
  cwd?: string;
}

/** Where and when the runs of a new sweep start. */
export interface SweepSettings extends LaunchSettings {
  /** How many points run at once. */
  maxParallel?: number;
  /** Lists of keys whose values are stepped through together, instead of in every combination. */
  zip?: string[][];
}

/** These mean what the flags of `recipe resume` mean. */
export interface ResumeSettings {
  /** Accept changes that alter the results. */
  allowChanges?: boolean;
  /** Use the project's current recipe and code instead of the run's code snapshot. */
  currentCode?: boolean;
  /** Continue from the checkpoint of this step, and not from the newest. */
  fromStep?: number;
  /** Resume even if the run's state is unknown, or a run that it waits for has not succeeded. */
  force?: boolean;
  /** Let a local run outlive this process. */
  detach?: boolean;
  /** Start even if the pre-flight checks would refuse the run. */
  skipPreflight?: boolean;
  /** If false, start at once, without waiting in the machine's GPU queue. */
  queue?: boolean;
}

/** How to open runs that exist. */
export interface OpenSettings {
  /** Allow running the custom callbacks and the code of a run that someone else launched. */
  trust?: boolean;
  /** The folder in which to look for the project. It is the current folder if unset. */
  cwd?: string;
}

/** Which runs `listRuns` gives. A run must match every filter that is set. */
export interface ListSettings extends OpenSettings {
  /** Only runs in one of these states. */
  state?: readonly State[];
  /** Only runs of this recipe. */
  recipe?: string;
  /** Only runs on this cluster, or with `local` those on this machine. */
  on?: string;
  /** Only the runs of the sweep whose id starts with this. */
  sweep?: string;
  /** Only runs that were launched within this many seconds. */
  since?: number;
  /** Only runs that were launched more than this many seconds ago. */
  olderThan?: number;
  /** Ask the clusters about their unfinished runs. */
  refresh?: boolean;
}

/** One entry of `listRuns`. */
export interface ListedRun extends RunStatus {
  /** The run folder, which `openRun` takes. */
  dir: string;
  recipe: string;
  /** A cluster's name, or `local`. */
  place: string;
  /** When it was launched, in seconds since 1970. */
  created: number;
  /** `varied` holds the overrides that set this point apart. */
  sweep: { id: string; index: number; varied: string[] } | null;
  /** When the status was last heard from the run's cluster, in seconds since 1970. It is unset if the status is current. */
  asOf?: number;
}
