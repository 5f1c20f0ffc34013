import type { Owner } from "../../../schemas/run.ts";
import { unlessDiskFails } from "../../../src/base/disk-failure.ts";
import type { WorkingFolder } from "../../../src/runs/code/working-folder.ts";
import type { Launch } from "../../../src/runs/launcher.ts";
import type { RunFolder } from "../../../src/runs/store/folder.ts";
import type { JobControl, Obstacle, WorkerNews } from "../../../src/supervisor/job-control.ts";
import type { WorkerSignal } from "../../../src/supervisor/protocol.ts";
import { reservePort } from "../port.ts";
import type { Hold } from "../queue/queue.ts";
import type { Placement } from "../worker-commands.ts";
import { Workers } from "../workers.ts";

export interface MachineSettings extends Pick<Placement, "python" | "gpus" | "concurrentRuns" | "clusterVars"> {
  openFolder(run: RunFolder): Promise<WorkingFolder>;
  owner: Owner;
  hold: Hold | undefined;
  /** Why the run must not start, as when one of its parents has not succeeded. */
  obstacle: Obstacle;
}

/** Starts and signals one run's workers on the machine that this process runs on. */
export class MachineJobControl implements JobControl {
  #folder: WorkingFolder | undefined;
  #port: { port: number; release(): void } | undefined;
  #workers: Workers | undefined;
  #hasLeft = false;

  constructor(
    private readonly settings: MachineSettings,
    readonly attemptFiles?: Record<string, string>,
  ) {}

  async prepare({ run }: Launch): Promise<Obstacle> {
    if (this.settings.obstacle) return this.settings.obstacle;
    this.#folder = await this.settings.openFolder(run);
    this.close();
    this.#port = await reservePort();
    return undefined;
  }

  async start(launch: Launch, restarts: number, report: (news: WorkerNews) => void): Promise<void> {
    if (this.#hasLeft) return;
    const tell = (news: WorkerNews): void => void (this.#hasLeft || report(news));
    const meeting = { masterAddress: "127.0.0.1", masterPort: this.#port?.port as number, restarts };
    const placement = { ...this.settings, ...meeting, cwd: this.#folder?.dir as string };
    this.#workers = new Workers(launch, placement, (exit) => tell({ type: "worker-exited", exit }));

    // With these, `cancel --force` and a later attempt can end the workers without this process.
    const { reaper, workers = [] } = this.#workers.processes;
    unlessDiskFails(() => launch.run.setOwner(launch.attempt, { ...this.settings.owner, reaper, workers }));
    this.settings.hold?.noteWorkers({ reaper, workers });
    await this.#workers.gone;
    tell({ type: "workers-gone", allReported: true });
  }

  signal(signal: WorkerSignal): void {
    this.#workers?.signal(signal);
  }

  /** Asks the workers to save and end, and tells the supervisor nothing more. Resolves once they are gone. */
  async leave(): Promise<void> {
    this.#hasLeft = true;
    this.signal("stop");
    await this.#workers?.gone;
  }

  remarks(): string[] {
    return this.#folder?.remarksAfterwards() ?? [];
  }

  close(): void {
    this.#port?.release();
    this.#port = undefined;
  }
}
