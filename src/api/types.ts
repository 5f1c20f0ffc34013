import type { RunEvent } from "../../schemas/events.ts";
import type { Plan } from "../../schemas/plan.ts";
import type { State, Status } from "../../schemas/run.ts";

/**
 * A run's `state`, and the `step` and `attempt` that it has reached. `checks` holds the verdict of each callback, and
 * `metrics` holds the latest value of each metric.
 */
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
  /** The attempt's number, counting from 0. */
  attempt: number;
  /** The event itself. */
  event: RunEvent;
}

/** A run that has been launched, on this machine or on a cluster. */
export interface Run {
  /** The run's id, which commands and `openRun` accept. */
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

/**
 * A sweep that has been launched. Its methods apply those of `Run` to each of its runs, and return statuses in the
 * order of `runs`.
 */
export interface Sweep {
  /** The sweep's id, which commands and `openSweep` accept. */
  readonly id: string;
  /** The sweep's runs, one for each combination of values. */
  readonly runs: readonly Run[];
  /** Gives the current status of each run. */
  status(): Promise<RunStatus[]>;
  /** Waits until every run has ended. */
  wait(): Promise<RunStatus[]>;
  /** Asks every run to save and stop, and waits for that. `force` kills them instead. */
  cancel(settings?: { force?: boolean }): Promise<RunStatus[]>;
  /**
   * Resumes the runs that have work left, or with `failed` only those that failed. `maxParallel` limits how many run at
   * once.
   */
  resume(
    overrides?: readonly string[],
    settings?: ResumeSettings & { failed?: boolean; maxParallel?: number },
  ): Promise<Sweep>;
  /** Launches the same runs again as a new sweep. If `overrides` sweep a key, each run is repeated for each value. */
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
  /** The most runs that may be running at once. */
  maxParallel?: number;
  /** Lists of keys whose values are stepped through together, instead of in every combination. */
  zip?: string[][];
}

/** The options for resuming a run. Each means the same as the matching flag of `recipe resume`. */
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

/** The options for opening existing runs. */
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
  /** Asks the clusters for the current status of their unfinished runs. */
  refresh?: boolean;
}

/** One entry of `listRuns`. */
export interface ListedRun extends RunStatus {
  /** The run folder, which `openRun` takes. */
  dir: string;
  /** The name of the run's recipe. */
  recipe: string;
  /** The name of the cluster that the run is on, or `local` for this machine. */
  place: string;
  /** When it was launched, in seconds since 1970. */
  created: number;
  /** The sweep that the run belongs to, or null. `varied` holds the overrides that differ between the sweep's runs. */
  sweep: { id: string; index: number; varied: string[] } | null;
  /** If the status may be out of date, this is when the cluster last reported it, in seconds since 1970. */
  asOf?: number;
}
