import type { Readable } from "node:stream";
import type { Plan } from "../../schemas/plan.ts";
import type { RunRecord, Status, StopRequest } from "../../schemas/run.ts";
import { missingClients } from "../../src/audience/examine.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { UsageError } from "../../src/base/errors.ts";
import { processState, thisProcess } from "../../src/base/process-identity.ts";
import { findProject } from "../../src/project/project.ts";
import { foreseePython, installedHere, type Python, requirePython } from "../../src/python/find.ts";
import { gpusHere, type MachineGpus } from "../../src/python/gpus.ts";
import type { Installed } from "../../src/python/installed.ts";
import { audienceOf } from "../../src/runs/audience.ts";
import { workDir } from "../../src/runs/code/unpack.ts";
import { openWorkingFolder } from "../../src/runs/code/working-folder.ts";
import type { CallbackAccess } from "../../src/runs/judging/callback-code.ts";
import { type JobState, type Launch, type Launcher, type LaunchOptions, parentsOf } from "../../src/runs/launcher.ts";
import { pythonNeeds } from "../../src/runs/python-needs.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { Batch, type BatchRequest, batchRequest } from "../process/machine/batch.ts";
import { asksForGpus, checkOneMachine, statedNeed } from "../process/machine/gpu-needs.ts";
import { stopHere } from "../process/machine/stop.ts";
import {
  dismiss,
  type IdleSupervisor,
  type SupervisorProcess,
  serveBatch,
  spawnIdle,
  spawnSupervisor,
} from "../process/machine/supervisor-process.ts";
import { MachineWatcher } from "../process/machine/watcher.ts";
import { makeQueueDir } from "../process/queue/entries.ts";
import { showCommand } from "../process/show-command.ts";
import { showOwnEnv, workerCommands } from "../process/worker-commands.ts";
import { checkMachine } from "./preflight.ts";

interface LocalRequest extends BatchRequest {
  inPlace?: boolean;
}

/** Runs plans on this machine, in torchrun's place. */
export class LocalLauncher extends MachineWatcher implements Launcher {
  readonly canRunInPlace = true;
  readonly needsConnection = false;
  readonly ordersLaunches = true;
  /** What supervises the runs that end with this process, and the folders of those runs. */
  #own: (Pick<SupervisorProcess, "done" | "stop"> & Partial<SupervisorProcess> & { dirs: Set<string> }) | undefined;
  readonly #pythons = new Map<string, Promise<Python>>();
  #gpus: Promise<MachineGpus> | undefined;
  #spare: IdleSupervisor | undefined;

  constructor(
    private readonly dialog: Dialog,
    private readonly access: CallbackAccess,
    private readonly respectsOthers: boolean,
  ) {
    super();
  }

  get supervising(): boolean {
    return this.#own !== undefined;
  }

  handle(): RunRecord["launcher"] {
    return { kind: "local", place: "local" };
  }

  async describe(launches: readonly Launch[], options: LaunchOptions): Promise<string> {
    const [{ plan, run }] = launches as [Launch];
    const python = await foreseePython(pythonNeeds(plan, run.record.project));
    const concurrentRuns = Math.min(options.maxParallel ?? 1, launches.length);
    const commands = launches.flatMap((launch) => {
      checkOneMachine(launch.plan, "this machine");
      const gpus = launch.plan.launcher.gpus_per_node === 0 ? [] : undefined;
      const cwd = options.inPlace ? launch.run.record.project : workDir(launch.run);
      const meeting = { masterAddress: "127.0.0.1", masterPort: 29500, restarts: 0 };
      const placement = { ...meeting, python, cwd, gpus, concurrentRuns };
      const need = usesQueue(options) && statedNeed(launch.plan);
      return [
        ...(need ? [`# It waits for ${need}, which CUDA_VISIBLE_DEVICES then names.`] : []),
        ...showOwnEnv(launch.plan),
        ...workerCommands(launch, placement).map(showCommand),
      ];
    });
    return ["# A free port takes the place of MASTER_PORT when the run starts.", ...commands].join("\n");
  }

  async preflight(launches: readonly Launch[], options: LaunchOptions): Promise<void> {
    const remote = parentsOf(launches, options).find(({ record }) => record.launcher.kind !== "local");
    if (remote)
      throw new UsageError(`${remote.id} runs on ${remote.record.launcher.place}, so --after needs --on that cluster.`);
    checkMachine(launches, await this.#machineGpus(), options, this.dialog);
    if (usesQueue(options) && launches.some(({ plan }) => asksForGpus(plan))) makeQueueDir();
    for (const launch of launches) await this.#python(launch);
    const [first] = launches as [Launch];
    const trackers = audienceOf(first.run)?.trackers ?? [];
    const installed = trackers.length > 0 && !options.sharedBy ? await this.installed(first.plan) : undefined;
    for (const lack of installed ? missingClients(trackers, installed) : []) this.dialog.notice(`warning: ${lack}`);
  }

  async start(launches: readonly Launch[], options: LaunchOptions): Promise<void> {
    const pythons = await Promise.all(launches.map((launch) => this.#python(launch)));
    const request: LocalRequest = {
      ...batchRequest(launches, await this.#machineGpus(), {
        pythons: pythons.map(({ program }) => program),
        maxParallel: options.maxParallel,
        sharedBy: options.sharedBy,
        isPacked: ({ launcher }) => launcher.gpu_share !== undefined,
        usesQueue: usesQueue(options),
      }),
      respectsOthers: this.respectsOthers,
      inPlace: options.inPlace,
      after: (options.after ?? []).map(({ dir }) => dir),
    };
    if (options.sharedBy && options.detach) return this.#startOneOfMany(launches, request);
    if (options.detach) return void (await spawnSupervisor(launches, request, ["supervisor.js"]));
    // Callbacks that a program holds in memory can only be called in that program.
    const supervisor = this.access.live
      ? localBatch(request, this.dialog, this.access)
      : await spawnSupervisor(launches, { ...request, foreground: thisProcess() }, ["supervisor.js"]);
    this.#own = Object.assign(supervisor, { dirs: new Set(request.launches.map(({ dir }) => dir)) });
  }

  /** Starting Node takes longer than all the rest of a launch, so the next one's supervisor is started ahead. */
  async #startOneOfMany(launches: readonly Launch[], request: LocalRequest): Promise<void> {
    const [{ run, attempt }] = launches as [Launch];
    const spare = this.#spare;
    if (request.launches.some(({ need }) => need.isShared)) makeQueueDir();
    this.#spare = undefined;
    await spawnSupervisor(launches, request, ["supervisor.js"], spare);
    this.#spare = await spawnIdle(run.attemptPath(attempt, "next-launcher.log"), ["supervisor.js"]).catch(
      () => undefined,
    );
  }

  override async poll(runs: readonly RunFolder[]): Promise<JobState[]> {
    const states = await super.poll(runs);
    this.#own?.relay?.(this.dialog);
    return states;
  }

  async stop(runs: readonly RunFolder[], request: StopRequest): Promise<void> {
    // Our own supervisor is also told directly, which works even when the disk is too full for `stop.json`.
    const own = this.#own;
    const isAllOurs = own?.dirs.size === runs.length && runs.every(({ dir }) => own.dirs.has(dir));
    if (isAllOurs) own.stop(request);
    for (const run of runs) stopHere(run, request, isAllOurs);
    this.forget();
  }

  installed(plan: Plan): Promise<Installed | undefined> {
    return installedHere(pythonNeeds(plan, findProject().dir));
  }

  async close(): Promise<void> {
    if (this.#spare) dismiss(this.#spare);
    await this.#own?.done;
    this.#own?.relay?.(this.dialog);
  }

  storedStatusIsCurrent(run: RunFolder, { state, attempt }: Status): boolean {
    const owner = state === "running" ? run.owner(attempt) : undefined;
    return owner !== undefined && processState(owner) === "running" && !run.exit(attempt);
  }

  #machineGpus(): Promise<MachineGpus> {
    this.#gpus ??= gpusHere();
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

/** A launch from inside a run would wait for the GPUs that its own parent holds. */
function usesQueue({ queue }: LaunchOptions): boolean {
  return queue !== false && !process.env.RECIPE_RUN_DIR;
}

function localBatch(request: LocalRequest, dialog: Dialog, access: CallbackAccess): Batch {
  return new Batch(request, { dialog, access, hasProject: true, openFolder: (run) => openWorkingFolder(run, request) });
}

/** Supervises the runs that another process's launcher hands over on `input`. */
export function superviseHandedOver(input: Readable, dialog: Dialog, access: CallbackAccess): Promise<void> {
  return serveBatch<LocalRequest>(input, (request) => localBatch(request, dialog, access), "stop");
}
