import type { Plan } from "../../schemas/plan.ts";
import type { RunRecord, Status, StopRequest } from "../../schemas/run.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { codeOf, messageOf, UsageError } from "../../src/base/errors.ts";
import type { Host } from "../../src/base/host.ts";
import { localHost } from "../../src/base/local-host.ts";
import { isAlive } from "../../src/base/process-identity.ts";
import { findProject } from "../../src/project/project.ts";
import { findPython, foreseePython, type Python, requirePython } from "../../src/python/find.ts";
import { visibleGpus } from "../../src/python/gpus.ts";
import { workDir } from "../../src/runs/code/unpack.ts";
import { openWorkingFolder } from "../../src/runs/code/working-folder.ts";
import type { CallbackAccess } from "../../src/runs/judging/callback-code.ts";
import { follow } from "../../src/runs/judging/follow.ts";
import { Monitor } from "../../src/runs/judging/monitor.ts";
import type { JobState, Launch, Launcher, LaunchOptions } from "../../src/runs/launcher.ts";
import { pythonNeeds } from "../../src/runs/python-needs.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { showCommand } from "../process/show-command.ts";
import { showOwnEnv, workerCommands } from "./commands.ts";
import { detach } from "./detach.ts";
import { jobState } from "./job-state.ts";
import { checkMachine, checkOneNode, gpusUsed } from "./preflight.ts";
import { Slots } from "./slots.ts";
import { Supervision } from "./supervision.ts";

/** Runs plans on this machine, in torchrun's place. */
export class LocalLauncher implements Launcher {
  readonly pollMilliseconds = 100;
  readonly canRunInPlace = true;
  readonly needsConnection = false;
  readonly #supervised = new Map<string, Supervision>();
  readonly #pythons = new Map<string, Promise<Python>>();
  #gpus: Promise<string[]> | undefined;

  constructor(
    private readonly dialog: Dialog,
    private readonly access: CallbackAccess,
  ) {}

  get supervising(): boolean {
    return this.#supervised.size > 0;
  }

  handle(): RunRecord["launcher"] {
    return { kind: "local", place: "local" };
  }

  async describe(launches: readonly Launch[], options: LaunchOptions): Promise<string> {
    const [{ plan, run }] = launches as [Launch];
    const python = await foreseePython(pythonNeeds(plan, run.record.project));
    const concurrentRuns = countConcurrentRuns(launches, options);
    const commands = launches.flatMap((launch) => {
      checkOneNode(launch.plan);
      const cwd = options.inPlace ? launch.run.record.project : workDir(launch.run);
      const gpus = launch.plan.launcher.gpus_per_node === 0 ? [] : undefined;
      const workers = workerCommands(launch, { python, cwd, port: 29500, gpus, concurrentRuns, restarts: 0 });
      return [...showOwnEnv(launch.plan), ...workers.map(showCommand)];
    });
    return ["# A free port takes the place of MASTER_PORT when the run starts.", ...commands].join("\n");
  }

  async preflight(launches: readonly Launch[], options: LaunchOptions): Promise<void> {
    const remote = options.after?.find(({ record }) => record.launcher.kind !== "local");
    if (remote)
      throw new UsageError(`${remote.id} runs on ${remote.record.launcher.place}, so --after needs --on that cluster.`);
    checkMachine(launches, await this.#visibleGpus(), options);
    for (const launch of launches) await this.#python(launch);
  }

  async start(launches: readonly Launch[], options: LaunchOptions): Promise<void> {
    if (options.detach) return detach(launches, options);
    const present = await this.#visibleGpus();
    const concurrentRuns = countConcurrentRuns(launches, options);
    const slots = new Slots(concurrentRuns, [...present]);
    const pythons = await Promise.all(launches.map((launch) => this.#python(launch)));
    const abandoned = new AbortController();
    const parents = options.after?.length ? this.#awaitParents(options.after, abandoned.signal) : undefined;
    for (const [index, launch] of launches.entries()) {
      const { run, plan } = launch;
      const python = (pythons[index] as Python).program;
      const admit = async () => {
        const { gpus, release } = await slots.take(gpusUsed(plan, present.length));
        const confined = present.length > 0 && (concurrentRuns > 1 || plan.launcher.gpus_per_node !== undefined);
        const place = async () => ({
          python,
          concurrentRuns,
          gpus: confined ? gpus : undefined,
          cwd: await this.#workingFolder(run, options),
        });
        return { place, release };
      };
      const hasFailedCheck = async (): Promise<boolean> => {
        const monitor = new Monitor(run, this.access);
        await monitor.advance();
        return monitor.hasFailedCheck;
      };
      this.#supervised.set(run.dir, new Supervision(launch, { parents, admit, hasFailedCheck }));
    }
    this.close().then(() => abandoned.abort());
  }

  async poll(runs: readonly RunFolder[]): Promise<JobState[]> {
    return runs.map((run) => this.#supervised.get(run.dir)?.job ?? jobState(run));
  }

  async stop(runs: readonly RunFolder[], request: StopRequest): Promise<void> {
    for (const run of runs) {
      const supervision = this.#supervised.get(run.dir);
      if (supervision?.job.phase === "ended") continue;
      supervision?.stop(request);
      try {
        run.requestStop(run.latestAttempt(), request);
      } catch (error) {
        if (!supervision || codeOf(error) === undefined) throw error;
      }
    }
  }

  async home(run: RunFolder): Promise<{ host: Host; dir: string }> {
    return { host: localHost, dir: run.dir };
  }

  async torchVersion(plan: Plan): Promise<string | undefined> {
    return (await findPython(pythonNeeds(plan, findProject().dir)))?.torch ?? undefined;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#supervised.values()].map(({ done }) => done));
  }

  /** Resolves with the reason not to start, if there is one. */
  async #awaitParents(parents: readonly RunFolder[], signal: AbortSignal): Promise<string | undefined> {
    try {
      const { library, trust } = this.access;
      const statuses = await follow(parents, this, { library, trust, signal });
      const failed = statuses.find(({ state }) => state !== "succeeded");
      return failed && `${failed.id}, which it was to run after, ended as ${failed.state}`;
    } catch (error) {
      return `the run that it was to run after could not be followed: ${messageOf(error)}`;
    }
  }

  async #workingFolder(run: RunFolder, options: LaunchOptions): Promise<string> {
    const { dir, notices } = await openWorkingFolder(run, options);
    for (const notice of notices) this.dialog.notice(notice);
    return dir;
  }

  storedStatusIsCurrent(run: RunFolder, { state, attempt }: Status): boolean {
    const owner = state === "running" ? run.owner(attempt) : undefined;
    return owner !== undefined && isAlive(owner) === true && !run.exit(attempt);
  }

  #visibleGpus(): Promise<string[]> {
    this.#gpus ??= visibleGpus();
    return this.#gpus;
  }

  #python({ plan, run }: Launch): Promise<Python> {
    const needs = pythonNeeds(plan, run.record.project);
    const key = JSON.stringify(needs);
    const python = this.#pythons.get(key) ?? requirePython(needs, this.dialog);
    this.#pythons.set(key, python);
    return python;
  }
}

function countConcurrentRuns(launches: readonly Launch[], { maxParallel = 1 }: LaunchOptions): number {
  return Math.min(maxParallel, launches.length);
}
