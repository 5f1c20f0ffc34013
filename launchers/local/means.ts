import { closeSync, openSync } from "node:fs";
import type { Owner } from "../../schemas/run.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { unlessDiskFails } from "../../src/base/disk-failure.ts";
import { identify } from "../../src/base/process-identity.ts";
import { openWorkingFolder, type WorkingFolder } from "../../src/runs/code/working-folder.ts";
import type { Launch } from "../../src/runs/launcher.ts";
import { logPath } from "../../src/runs/store/log-tail.ts";
import type { Means, Obstacle, WorkerNews } from "../../src/supervisor/means.ts";
import type { WorkerSignal } from "../../src/supervisor/protocol.ts";
import { reservePort } from "../process/port.ts";
import { ProcessGroups } from "../process/process-groups.ts";
import { type Placement, workerCommands } from "./commands.ts";

export interface LocalSettings extends Pick<Placement, "python" | "gpus" | "concurrentRuns"> {
  inPlace: boolean | undefined;
  owner: Owner;
  dialog: Dialog;
  /** Why the run must not start, if one of its parents has not succeeded. */
  blocker: string | undefined;
}

/** Starts and signals one run's workers on this machine. */
export class LocalMeans implements Means {
  #folder: WorkingFolder | undefined;
  #port: { port: number; release(): void } | undefined;
  #groups: ProcessGroups | undefined;
  #isWrapper = false;
  #giveUp = (): void => {};

  constructor(private readonly settings: LocalSettings) {}

  async prepare({ run }: Launch): Promise<Obstacle> {
    const { blocker, inPlace, dialog } = this.settings;
    if (blocker !== undefined) return { cause: "cancelled", message: blocker };
    this.#folder = await openWorkingFolder(run, { inPlace });
    for (const notice of this.#folder.notices) dialog.notice(notice);
    this.close();
    this.#port = await reservePort();
    return undefined;
  }

  async start(launch: Launch, restarts: number, report: (news: WorkerNews) => void): Promise<void> {
    const { run, attempt, plan } = launch;
    const placement = {
      ...this.settings,
      cwd: this.#folder?.dir as string,
      port: this.#port?.port as number,
      restarts,
    };
    const commands = workerCommands(launch, placement);
    const logs = commands.map(({ rank }) => openSync(logPath(run.dir, attempt, rank), "a"));
    const groups = new ProcessGroups();
    [this.#groups, this.#isWrapper] = [groups, plan.task?.kind === "command"];
    const started = commands.map((command) =>
      groups.start(command, ["ignore", logs[command.rank], logs[command.rank]]),
    );
    for (const log of logs) closeSync(log);

    // With these, `cancel --force` and a later attempt can end the workers without this process.
    const reaper = groups.reaper.pid === undefined ? undefined : identify(groups.reaper.pid);
    const workers = [...groups.living].map(identify);
    unlessDiskFails(() => run.setOwner(attempt, { ...this.settings.owner, reaper, workers }));

    const exits = started.map(({ exited }) => exited.then((exit) => report({ type: "worker-exited", exit })));
    await Promise.race([Promise.all(exits), new Promise<void>((resolve) => (this.#giveUp = resolve))]);
    groups.reaper.dismiss();
    report({ type: "workers-gone", allReported: true });
  }

  signal(signal: WorkerSignal): void {
    // A data loader's processes have no use for TERM. A command may be a wrapper that does not pass it on, though.
    if (signal === "stop") this.#groups?.signal("SIGTERM", this.#isWrapper ? "groups" : "leaders");
    else if (signal === "terminate") this.#groups?.signal("SIGTERM");
    // The worker prints every thread's Python stack on this signal, and other programs ignore it.
    else if (signal === "dump") this.#groups?.signal("SIGURG");
    else if (signal === "kill") this.#groups?.signal("SIGKILL");
    else if (signal === "abandon") this.#giveUp();
  }

  remarks(): string[] {
    return this.#folder?.remarksAfterwards() ?? [];
  }

  close(): void {
    this.#port?.release();
    this.#port = undefined;
  }
}
