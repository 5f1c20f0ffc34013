import type { Plan } from "../../schemas/plan.ts";
import type { ExitRecord, RunRecord, Status, StopRequest } from "../../schemas/run.ts";
import type { FileEntry, Host } from "../base/host.ts";
import type { Workspace } from "../project/settings.ts";
import type { Installed } from "../python/installed.ts";
import type { Archive } from "./code/archive.ts";
import type { CallbackAccess } from "./judging/callback-code.ts";
import type { RunFolder } from "./store/folder.ts";

/** An attempt to be started. */
export interface Launch {
  /** In a dry run and a pre-flight, this folder does not exist yet. */
  run: RunFolder;
  attempt: number;
  plan: Plan;
  /** For a pipeline's stage: the runs that have not ended, and must succeed first. In a pre-flight they may not exist yet. */
  after?: readonly RunFolder[];
}

/** The runs that a submission's jobs wait for, on a launcher that has no `ordersLaunches`. */
export function parentsOf(launches: readonly Launch[], { after = [] }: LaunchOptions): RunFolder[] {
  return [...after, ...launches.flatMap((launch) => launch.after ?? [])];
}

export interface LaunchOptions {
  /** How many points of a sweep may run at once. */
  maxParallel?: number;
  /** How many runs are to share a machine, where they are launched one by one. */
  sharedBy?: number;
  /** The jobs must outlive this process. */
  detach?: boolean;
  /** Start even if the pre-flight would refuse. */
  skipPreflight?: boolean;
  /** False starts the runs at once, without waiting in a machine's GPU queue. */
  queue?: boolean;
  /** Run the project as it is now, where the launcher can, and not its snapshot. */
  inPlace?: boolean;
  /** The snapshot that will run. `files` is given for a new one. */
  code?: { hash: string; archive?: string; files?: readonly string[] };
  /** Start only once these runs, which have not ended yet, have succeeded. */
  after?: readonly RunFolder[];
}

/** What the launcher knows about a run's latest attempt. */
export interface JobState {
  /** `ended` promises `exit.json` or `exit`. `unknown` means that nobody can say how the job ended. */
  phase: "pending" | "running" | "ended" | "unknown";
  /** For people: the scheduler's reason for pending, or why the state is unknown. */
  detail?: string;
  /** How the job ended, where the launcher knows and the job left no `exit.json`. */
  exit?: ExitRecord;
  /** No supervisor runs beside the workers, so only a command that follows the job can stop it. */
  unguarded?: boolean;
}

/** Starts and watches jobs in one place. All else that is done with a run is written once, on top of this. */
export interface Launcher {
  /** What `run.json` records for a run that is about to be made. */
  handle(recipe: string, id: string): RunRecord["launcher"];
  /** The commands or scripts that `start` would carry out. It connects to nothing and changes nothing. */
  describe(launches: readonly Launch[], options: LaunchOptions): Promise<string>;
  /**
   * Throws an error for anything that would keep these attempts from running. It is called before any folder is made.
   */
  preflight(launches: readonly Launch[], options: LaunchOptions): Promise<void>;
  /** Returns once the jobs are under way. `run.json`, the code snapshot and `attempts/N/plan.json` exist by now. */
  start(launches: readonly Launch[], options: LaunchOptions): Promise<void>;
  /** Brings the local folders up to date, in one query for all. Events are complete before a job is `ended`. */
  poll(runs: readonly RunFolder[]): Promise<JobState[]>;
  /** Records the request in each run's latest attempt, and sees that its job ends. Does not wait for that. */
  stop(runs: readonly RunFolder[], request: StopRequest): Promise<void>;
  /** Where a run's logs and checkpoints are. */
  home(run: RunFolder): Promise<{ host: Host; dir: string }>;
  /** Uploaded snapshots that no run there uses, for a launcher that keeps any. */
  unusedSnapshots?(): Promise<{ host: Host; snapshots: FileEntry[] }>;
  /** The Python and the packages that this plan would get now, if that can be told. */
  installed(plan: Plan): Promise<Installed | undefined>;
  /** What a job would find of these variables and paths, for a launcher whose jobs run elsewhere. */
  observe?(variables: readonly string[], paths: readonly string[]): Promise<Observed>;
  /** Copies files of a run into its local folder, for a launcher that keeps them elsewhere. */
  pull?(run: RunFolder, request: PullRequest): Promise<PulledFile[]>;
  /** Makes local folders for the runs that other machines have launched there. Returns how many are new. */
  discover?(workspace: Workspace, sweep?: string): Promise<number>;
  /** Calls the program that drives a search, for a launcher that can keep one going there. Gives its answer. */
  callDriver?(call: DriverCall): Promise<string>;
  /** Brings these snapshots of discovered runs to this machine. */
  fetchCode?(archives: readonly Archive[]): Promise<void>;
  /** Builds a Python environment there, for a launcher that keeps its own. */
  setUpPython?(request: SetUpRequest): Promise<Installed>;
  /** What `recipe doctor --on` reports. */
  examine?(): Promise<Finding[]>;
  /** What `recipe doctor --on --job` adds to that. It leaves no run and no job behind. */
  tryJob?(request: TrialRequest): Promise<Finding[]>;
  /** Whether a supervisor is keeping this stored status up to date, so that a listing need not work it out. */
  storedStatusIsCurrent?(run: RunFolder, status: Status): boolean;
  /** Whether a foreground run can work in the project itself, and not in a copy of its snapshot. */
  readonly canRunInPlace: boolean;
  /** Whether the launches of one `start` may wait for each other. */
  readonly ordersLaunches?: boolean;
  /** Whether `poll` and `home` reach another machine, which takes time and may ask for a login. */
  readonly needsConnection: boolean;
  readonly pollMilliseconds: number;
  /** Whether this process supervises jobs, which would then end with it. */
  readonly supervising?: boolean;
  /** Waits for the jobs that this process supervises, and closes connections. */
  close(): Promise<void>;
}

export interface DriverCall {
  /** The search's id. */
  id: string;
  /** Completes "could not ...". */
  task: string;
  /** A command of `src/bin/search.ts`, and its argument. */
  words: readonly [string, string];
  /** What a new driver needs: the files of its folder, and a launch like those that it will make. */
  supplies?: { files: readonly (readonly [string, Buffer])[]; launch: Launch };
}

export interface Observed {
  env: Record<string, string | undefined>;
  clusterVars: Record<string, string>;
  /** Those of the cluster's settings that can change a result. */
  settings: unknown;
  /** For each path that is the cluster's own and not the project's, a text that changes when its files do. */
  stamps: Map<string, string>;
  /** Jobs run in a container, whose packages cannot be seen beforehand. */
  isContained: boolean;
}

/** The part of a launcher that is needed to follow its runs. */
export type JobWatcher = Pick<Launcher, "poll" | "pollMilliseconds" | "home">;

export interface PullRequest {
  checkpoint?: "best" | "last";
  /** Relative to the run folder. A folder's name stands for all that is in it. */
  globs: readonly string[];
}

export interface PulledFile extends FileEntry {
  /** False if this version was here already. */
  brought: boolean;
}

export interface TrialRequest {
  workspace: Workspace;
  access: CallbackAccess;
  /** Overrides of launcher keys. */
  overrides: readonly string[];
  /** How long the job may stay in the queue, each time. */
  waitSeconds: number;
  /** Ends the trial early. */
  signal: AbortSignal;
}

export interface Finding {
  name: string;
  ok: boolean;
  message: string;
}

export interface SetUpRequest {
  project: string;
  /** Build the trainer's environment, although the project lists dependencies of its own. */
  trainer?: boolean;
  force?: boolean;
}
