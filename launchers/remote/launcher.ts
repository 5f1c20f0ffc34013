import type { Cluster } from "../../schemas/cluster.ts";
import type { Plan } from "../../schemas/plan.ts";
import type { RunRecord } from "../../schemas/run.ts";
import { isRecipeError } from "../../src/base/errors.ts";
import type { FileEntry } from "../../src/base/host.ts";
import type { Workspace } from "../../src/project/settings.ts";
import type { Installed } from "../../src/python/installed.ts";
import type { Archive } from "../../src/runs/code/archive.ts";
import type {
  Finding,
  JobState,
  Launch,
  Observed,
  PulledFile,
  PullRequest,
  SetUpRequest,
} from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { type BaseJob, type JobReader, makeHandle } from "./handle.ts";
import type { LoginNode } from "./login-node.ts";
import { inCluster, runPath } from "./paths.ts";
import { giveEnvironment } from "./python/environments.ts";
import { installedFor } from "./python/uses.ts";
import { type RemoteHost, remoteHost } from "./ssh/host.ts";
import { unusedSnapshots } from "./upload.ts";

/** While it follows a job, a command keeps trying to reconnect for this long, so that the user need not restart it. */
export const FOLLOWING_PATIENCE_SECONDS = 24 * 3600;

const POLL_MILLISECONDS = 1000;
const LONGEST_POLL_MILLISECONDS = 5000;

/** The part of a launcher that is the same wherever runs live in a cluster's folder. */
export abstract class RemoteLauncher<Settings extends Cluster, Job extends BaseJob> {
  readonly canRunInPlace = false;
  readonly needsConnection = true;
  readonly #host: RemoteHost;
  #lastPollMilliseconds: number | undefined;
  #planned = new Map<string, { job: Job; python?: string }>();

  constructor(
    protected readonly login: LoginNode<Settings>,
    private readonly jobOf: JobReader<Job>,
  ) {
    this.#host = remoteHost(login.connection);
  }

  protected abstract pollCluster(runs: readonly RunFolder[]): Promise<JobState[]>;
  /** The pre-flight of a job with the cluster's own settings. */
  protected abstract examineCluster(): Promise<Finding[]>;

  /** A large sweep's files take a while to read, and the cluster should be left alone for longer than that. */
  get pollMilliseconds(): number {
    return Math.min(LONGEST_POLL_MILLISECONDS, Math.max(POLL_MILLISECONDS, 2 * (this.#lastPollMilliseconds ?? 0)));
  }

  handle(recipe: string, id: string): RunRecord["launcher"] {
    const { job, python } = this.#planned.get(id) ?? {};
    return { ...makeHandle(this.login.name, this.login.cluster, { recipe, id }, job), ...(python && { python }) };
  }

  /**
   * Assigns this Python to the new runs that name none, and then creates the runs with the jobs that `plan` returns.
   */
  protected planJobs(
    launches: readonly Launch[],
    python: string | undefined,
    plan: () => { launch: Launch; job: Job }[],
  ): void {
    const ids = giveEnvironment(launches, this.login.cluster, python);
    this.#planned = new Map(
      plan().map(({ launch: { run }, job }) => [run.id, { job, python: ids.has(run.id) ? python : undefined }]),
    );
  }

  async poll(runs: readonly RunFolder[]): Promise<JobState[]> {
    const isFollowing = this.#lastPollMilliseconds !== undefined;
    if (isFollowing) this.login.connection.patienceSeconds = FOLLOWING_PATIENCE_SECONDS;
    const began = performance.now();
    const states = await this.pollCluster(runs);
    // The first poll includes the login.
    this.#lastPollMilliseconds = isFollowing ? performance.now() - began : 0;
    return states;
  }

  async examine(): Promise<Finding[]> {
    try {
      return await this.examineCluster();
    } catch (error) {
      if (!isRecipeError(error)) throw error;
      return [{ name: error.exitCode === 2 ? "settings" : "login", ok: false, message: error.message }];
    }
  }

  async home(run: RunFolder): Promise<{ host: RemoteHost; dir: string }> {
    return { host: this.#host, dir: inCluster(this.login.cluster, runPath(run.record)) };
  }

  async pull(run: RunFolder, request: PullRequest): Promise<PulledFile[]> {
    return (await import("./pull.ts")).pull(await this.home(run), run, request, this.login.dialog);
  }

  async discover(workspace: Workspace, sweep?: string): Promise<number> {
    return (await import("./discover.ts")).discoverRuns(this.login, workspace, this.jobOf, sweep);
  }

  async fetchCode(archives: readonly Archive[]): Promise<void> {
    return (await import("./discover.ts")).fetchCode(this.login, archives);
  }

  async setUpPython(request: SetUpRequest): Promise<Installed> {
    return (await import("./python/set-up.ts")).setUpCluster(this.login, request);
  }

  async unusedSnapshots(): Promise<{ host: RemoteHost; snapshots: FileEntry[] }> {
    return { host: this.#host, snapshots: await unusedSnapshots(this.login) };
  }

  async observe(variables: readonly string[], paths: readonly string[]): Promise<Observed> {
    return (await import("./observe.ts")).observe(this.login, variables, paths);
  }

  installed(plan: Plan): Promise<Installed | undefined> {
    return installedFor(this.login, plan);
  }

  close(): Promise<void> {
    return this.login.connection.close();
  }
}
