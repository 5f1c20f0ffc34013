import type { Readable } from "node:stream";
import type { Plan } from "../../schemas/plan.ts";
import type { RunRecord, Status, StopRequest } from "../../schemas/run.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { unlessDiskFails } from "../../src/base/disk-failure.ts";
import { UsageError } from "../../src/base/errors.ts";
import type { Host } from "../../src/base/host.ts";
import { localHost } from "../../src/base/local-host.ts";
import { processState, thisProcess } from "../../src/base/process-identity.ts";
import { findProject } from "../../src/project/project.ts";
import { foreseePython, installedHere, type Python, requirePython } from "../../src/python/find.ts";
import { visibleGpus } from "../../src/python/gpus.ts";
import type { Installed } from "../../src/python/installed.ts";
import { workDir } from "../../src/runs/code/unpack.ts";
import type { CallbackAccess } from "../../src/runs/judging/callback-code.ts";
import type { JobState, Launch, Launcher, LaunchOptions } from "../../src/runs/launcher.ts";
import { pythonNeeds } from "../../src/runs/python-needs.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { signalGroups } from "../../src/supervisor/takeover.ts";
import { showCommand } from "../process/show-command.ts";
import { Batch, type BatchRequest } from "./batch.ts";
import { showOwnEnv, workerCommands } from "./commands.ts";
import { jobState } from "./job-state.ts";
import { checkMachine, checkOneNode, gpusUsed } from "./preflight.ts";
import { type SupervisorProcess, serveBatch, spawnSupervisor } from "./supervisor-process.ts";

/** Runs plans on this machine, in torchrun's place. */
export class LocalLauncher implements Launcher {
  readonly pollMilliseconds = 100;
  readonly canRunInPlace = true;
  readonly needsConnection = false;
  /** What supervises the runs that end with this process, and the folders of those runs. */
  #own: (Pick<SupervisorProcess, "done" | "stop"> & Partial<SupervisorProcess> & { dirs: Set<string> }) | undefined;
  readonly #pythons = new Map<string, Promise<Python>>();
  #gpus: Promise<string[]> | undefined;

  constructor(
    private readonly dialog: Dialog,
    private readonly access: CallbackAccess,
  ) {}

  get supervising(): boolean {
    return this.#own !== undefined;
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
    await checkMachine(launches, await this.#visibleGpus(), options, this.dialog);
    for (const launch of launches) await this.#python(launch);
  }

  async start(launches: readonly Launch[], options: LaunchOptions): Promise<void> {
    const gpus = await this.#visibleGpus();
    const concurrentRuns = countConcurrentRuns(launches, options);
    const pythons = await Promise.all(launches.map((launch) => this.#python(launch)));
    const request: BatchRequest = {
      launches: launches.map(({ run, attempt, plan }, index) => ({
        dir: run.dir,
        attempt,
        python: (pythons[index] as Python).program,
        gpuCount: gpusUsed(plan, gpus.length),
        isConfined: gpus.length > 0 && (concurrentRuns > 1 || plan.launcher.gpus_per_node !== undefined),
      })),
      gpus,
      concurrentRuns,
      inPlace: options.inPlace,
      after: (options.after ?? []).map(({ dir }) => dir),
    };
    if (options.detach) return void (await spawnSupervisor(launches, request));
    // Callbacks that a program holds in memory can only be called in that program.
    const { dialog, access } = this;
    const supervisor = access.live
      ? new Batch(request, { dialog, access, launcher: this })
      : await spawnSupervisor(launches, { ...request, foreground: thisProcess() });
    this.#own = Object.assign(supervisor, { dirs: new Set(request.launches.map(({ dir }) => dir)) });
  }

  async poll(runs: readonly RunFolder[]): Promise<JobState[]> {
    const states = await Promise.all(runs.map(jobState));
    this.#own?.relay?.(this.dialog);
    return states;
  }

  async stop(runs: readonly RunFolder[], request: StopRequest): Promise<void> {
    // Our own supervisor is also told directly, which works on a disk that takes no file at all.
    const own = this.#own;
    const isAllOurs = own?.dirs.size === runs.length && runs.every(({ dir }) => own.dirs.has(dir));
    if (isAllOurs) own.stop(request);
    for (const run of runs) {
      const attempt = run.latestAttempt();
      const exit = run.exit(attempt);
      if (exit && !exit.next) continue;
      if (isAllOurs) unlessDiskFails(() => run.requestStop(attempt, request));
      else run.requestStop(attempt, request);
      const owner = run.owner(attempt);
      if (!owner?.workers) continue;
      // The supervisor may be suspended, stuck or gone.
      if (request.force) signalGroups(owner.workers, "SIGKILL");
      else if (processState(owner) !== "running") signalGroups(owner.workers, "SIGTERM");
    }
  }

  async home(run: RunFolder): Promise<{ host: Host; dir: string }> {
    return { host: localHost, dir: run.dir };
  }

  installed(plan: Plan): Promise<Installed | undefined> {
    return installedHere(pythonNeeds(plan, findProject().dir));
  }

  async close(): Promise<void> {
    await this.#own?.done;
    this.#own?.relay?.(this.dialog);
  }

  storedStatusIsCurrent(run: RunFolder, { state, attempt }: Status): boolean {
    const owner = state === "running" ? run.owner(attempt) : undefined;
    return owner !== undefined && processState(owner) === "running" && !run.exit(attempt);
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

/** Supervises the runs that another process's launcher hands over on `input`. */
export function superviseHandedOver(input: Readable, dialog: Dialog, access: CallbackAccess): Promise<void> {
  return serveBatch(
    input,
    (request) => new Batch(request, { dialog, access, launcher: new LocalLauncher(dialog, access) }),
  );
}
