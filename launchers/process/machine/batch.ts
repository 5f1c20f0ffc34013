import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { LauncherSettings } from "../../../schemas/launcher.ts";
import type { Plan } from "../../../schemas/plan.ts";
import { markers, type Owner, type ProcessIdentity, type StopRequest } from "../../../schemas/run.ts";
import { siteOf } from "../../../src/audience/site.ts";
import type { Dialog } from "../../../src/base/dialog.ts";
import { unlessDiskFails } from "../../../src/base/disk-failure.ts";
import { messageOf } from "../../../src/base/errors.ts";
import { thisProcess } from "../../../src/base/process-identity.ts";
import type { MachineGpus } from "../../../src/python/gpus.ts";
import type { CallbackAccess } from "../../../src/runs/judging/callback-code.ts";
import { follow, isLive } from "../../../src/runs/judging/follow.ts";
import type { Launch } from "../../../src/runs/launcher.ts";
import { RunFolder } from "../../../src/runs/store/folder.ts";
import { Heartbeat } from "../../../src/runs/store/heartbeat.ts";
import type { Obstacle } from "../../../src/supervisor/job-control.ts";
import { policyFrom } from "../../../src/supervisor/policy.ts";
import type { Observation } from "../../../src/supervisor/protocol.ts";
import { Supervisor } from "../../../src/supervisor/supervisor.ts";
import { GpuQueue, type Hold, type QueueRequest } from "../queue/queue.ts";
import { asksForGpus, concurrency, gpuNeed } from "./gpu-needs.ts";
import { MachineJobControl, type MachineSettings } from "./job-control.ts";
import { MachineWatcher } from "./watcher.ts";

interface BatchLaunch {
  dir: string;
  attempt: number;
  python: string;
  need: Omit<QueueRequest, "isWithdrawn">;
  /** Whether its workers see only the GPUs that it holds. */
  isConfined: boolean;
  /** The folders of its own parents, which may be earlier runs of the same launch. */
  after: string[];
}

/** The attempts of one launch, as plain data that can be handed to another process. */
export interface BatchRequest {
  launches: BatchLaunch[];
  /** How many runs may hold GPUs or wait for them, and how many are expected to run, at once. */
  limit: number;
  concurrentRuns: number;
  respectsOthers: boolean;
  after: string[];
  /** The command whose end also ends these runs. */
  foreground?: ProcessIdentity;
}

interface BatchChoices {
  pythons: readonly string[];
  maxParallel: number | undefined;
  sharedBy: number | undefined;
  isPacked(plan: Plan): boolean;
  usesQueue: boolean;
}

/** How these launches share a machine that has these GPUs. */
export function batchRequest(
  launches: readonly Launch[],
  gpus: MachineGpus,
  choices: BatchChoices,
): Pick<BatchRequest, "launches" | "limit" | "concurrentRuns"> {
  const plans = launches.map(({ plan }) => plan);
  const counts = concurrency(plans, gpus, choices);
  // Runs of different launches keep off each other's GPUs only through the machine's queue.
  const hasCompany = (choices.sharedBy ?? 1) > 1;
  const isShared = (plan: Plan): boolean => asksForGpus(plan) || (hasCompany && gpus.visible.length > 0);
  const entries = launches.map(({ run, attempt, plan, after = [] }, index) => ({
    dir: run.dir,
    attempt,
    python: choices.pythons[index] as string,
    need: { ...gpuNeed(plan, gpus), run: run.id, isShared: choices.usesQueue && isShared(plan) },
    isConfined: gpus.visible.length > 0 && (counts.limit > 1 || isShared(plan) || plan.launcher.gpus_per_node === 0),
    after: after.map(({ dir }) => dir),
  }));
  return { ...counts, concurrentRuns: choices.sharedBy ?? counts.concurrentRuns, launches: entries };
}

interface BatchContext extends Pick<MachineSettings, "openFolder" | "clusterVars"> {
  dialog: Dialog;
  access: CallbackAccess;
  /** For a plan that sets none. */
  grace?: LauncherSettings["grace"];
  attemptFiles?: Record<string, string>;
  /** Whether the project itself is on this machine, for a notification's command to run in. */
  hasProject: boolean;
}

type Attempt = Pick<Launch, "run" | "attempt">;

const PARENT_POLL_MILLISECONDS = 200;

/** Lets the runs of one launch wait for their parents and their turn, and gives each a supervisor. */
export class Batch {
  readonly done: Promise<void>;
  readonly #heartbeat = new Heartbeat();
  readonly #supervisors = new Map<Supervisor, { control: MachineJobControl; graceSeconds: number }>();
  /** What concerns every run, also those that have yet to start. */
  readonly #announced: Observation[] = [];
  /** Notifications and tracker uploads that are still under way. The next run does not wait for them. */
  readonly #published: Promise<void>[] = [];
  readonly #owner: Owner;
  readonly #queue: GpuQueue;
  #isLeaving = false;

  constructor(
    private readonly request: BatchRequest,
    private readonly context: BatchContext,
  ) {
    this.#owner = { ...thisProcess(), foreground: request.foreground };
    this.#queue = new GpuQueue(request.respectsOthers);
    this.done = this.#superviseAll().finally(() => {
      this.#heartbeat.stop();
      this.#queue.close();
    });
  }

  stop(request: StopRequest): void {
    this.announce({ type: "request", request });
  }

  announce(observation: Observation): void {
    this.#announced.push(observation);
    for (const supervisor of this.#supervisors.keys()) supervisor.observe(observation);
  }

  /**
   * Gives the workers their grace to save, before this process ends. No outcome is recorded: only a later look can tell
   * whether the machine was restarted.
   */
  async leave(): Promise<void> {
    this.#isLeaving = true;
    await Promise.all(
      [...this.#supervisors.values()].map(({ control, graceSeconds }) =>
        Promise.race([control.leave(), sleep(graceSeconds * 1000)]),
      ),
    );
  }

  async #superviseAll(): Promise<void> {
    const { launches, limit, after } = this.request;
    const runs = launches.map(({ dir, attempt }) => ({ run: new RunFolder(dir), attempt }));
    for (const { run, attempt } of runs) this.#heartbeat.add(run.attemptPath(attempt, markers.heartbeat));
    const shared = await this.#awaitParents(runs, after);
    const inTurn = pLimit(limit);
    const ends = new Map<string, Promise<void>>();
    const start = async (launch: BatchLaunch, own: Attempt): Promise<void> => {
      const siblings = launch.after.flatMap((dir) => ends.get(dir) ?? []);
      const blocker = shared ?? (await this.#awaitParents([own], launch.after, siblings));
      const obstacle: Obstacle = blocker === undefined ? undefined : { cause: "cancelled", message: blocker };
      // A run that will not start need not wait for its turn to say so.
      await (obstacle && !shared ? this.#run(launch, obstacle) : inTurn(() => this.#run(launch, obstacle)));
    };
    for (const [index, launch] of launches.entries()) ends.set(launch.dir, start(launch, runs[index] as Attempt));
    await Promise.all(ends.values());
    await Promise.all(this.#published);
  }

  async #run({ dir, attempt, python, need, isConfined }: BatchLaunch, obstacle: Obstacle): Promise<void> {
    const run = new RunFolder(dir);
    const { dialog, clusterVars, attemptFiles } = this.context;
    const isWithdrawn = (): boolean => this.#announced.length > 0 || run.stopRequest(attempt) !== undefined;
    const openFolder: MachineSettings["openFolder"] = async () => {
      const folder = await this.context.openFolder(run);
      for (const notice of folder.notices) dialog.notice(notice);
      return folder;
    };
    let [hold, control]: [Hold?, MachineJobControl?] = [];
    try {
      if (need.count > 0 && !obstacle) hold = await this.#queue.take({ ...need, isWithdrawn });
      if (this.#isLeaving) return;
      const gpus = isConfined ? (hold?.gpus ?? []) : undefined;
      const placement = { python, gpus, clusterVars, concurrentRuns: this.request.concurrentRuns };
      control = new MachineJobControl({ ...placement, openFolder, owner: this.#owner, hold, obstacle }, attemptFiles);
      await this.#supervise({ run, attempt, plan: run.plan(attempt) }, control, python);
    } catch (error) {
      // One run whose folder cannot be read must not take the others with it.
      const message = `it could not be supervised: ${messageOf(error)}`;
      unlessDiskFails(() => run.setExit(attempt, { code: 1, time: Date.now() / 1000, cause: "lost", message }));
      this.#heartbeat.remove(run.attemptPath(attempt, markers.heartbeat));
    } finally {
      control?.close();
      hold?.release();
    }
  }

  async #supervise(launch: Launch, control: MachineJobControl, python: string): Promise<void> {
    const { run } = launch;
    const { dialog, hasProject } = this.context;
    const policy = policyFrom({ grace: this.context.grace, ...launch.plan.launcher });
    const supervisor = new Supervisor({
      launch,
      firstAttempt: launch.attempt,
      policy,
      control,
      access: this.context.access,
      heartbeat: this.#heartbeat,
      storesStatus: true,
      site: () => siteOf(run, python, hasProject ? run.record.project : undefined),
      warn: (message) => dialog.notice(`warning: ${message}`),
    });
    this.#published.push(supervisor.published);
    for (const observation of this.#announced) supervisor.observe(observation);
    this.#supervisors.set(supervisor, { control, graceSeconds: policy.graceSeconds });
    await supervisor.done;
    this.#supervisors.delete(supervisor);
  }

  /**
   * Gives the reason not to start, if there is one. It also returns once nobody is left to wait. `siblings` are the ends
   * of the parents in this batch, which so need no polling.
   */
  async #awaitParents(
    runs: readonly Attempt[],
    dirs: readonly string[],
    siblings: readonly Promise<void>[] = [],
  ): Promise<string | undefined> {
    const parents = dirs.map((dir) => new RunFolder(dir));
    if (parents.length === 0) return undefined;
    const noteWaiting = (waiting: string | undefined): void => {
      for (const { run, attempt } of runs) unlessDiskFails(() => run.setOwner(attempt, { ...this.#owner, waiting }));
    };
    const { access } = this.context;
    const over = new AbortController();
    const isAbandoned = (): boolean =>
      this.#announced.length > 0 || runs.every(({ run, attempt }) => run.stopRequest(attempt));
    noteWaiting(`waiting for ${parents.length > 1 ? "the runs" : "the run"} that it comes after`);
    try {
      await Promise.all(siblings);
      // A parent whose state is unknown may only be out of sight, so it is asked about again.
      for (; !isAbandoned(); await sleep(PARENT_POLL_MILLISECONDS)) {
        let blocker: string | undefined;
        const statuses = await follow(parents, new MachineWatcher(), {
          library: access.library,
          trust: access.trust,
          signal: over.signal,
          onStatus(_, { id, state }) {
            const hasFailed = !isLive(state) && state !== "succeeded" && state !== "unknown";
            if (hasFailed) blocker = `${id}, which it was to run after, ended as ${state}`;
            if (hasFailed || isAbandoned()) over.abort();
          },
        });
        if (blocker !== undefined || statuses.every(({ state }) => state === "succeeded")) return blocker;
      }
      return "cancelled before it started";
    } catch (error) {
      return `the run that it was to run after could not be followed: ${messageOf(error)}`;
    } finally {
      noteWaiting(undefined);
    }
  }
}
