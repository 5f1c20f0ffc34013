import { type ChildProcess, spawn } from "node:child_process";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { JobSettings } from "../../../schemas/job.ts";
import { markers } from "../../../schemas/run.ts";
import { makeFolder } from "../../../src/base/make-folder.ts";
import { signalExitCode } from "../../../src/base/signals.ts";
import type { WorkingFolder } from "../../../src/runs/code/working-folder.ts";
import type { Launch } from "../../../src/runs/launcher.ts";
import { processCount } from "../../../src/runs/store/log-tail.ts";
import type { JobControl, Obstacle, WorkerNews } from "../../../src/supervisor/job-control.ts";
import type { WorkerSignal } from "../../../src/supervisor/protocol.ts";
import { reservePort } from "../../process/port.ts";
import { workerEnv } from "../../process/worker-env.ts";
import { findBlocker, openJobFolder, withLogEnd } from "../../remote/job/preparation.ts";
import { askSlurm, ownJobId, slurmScheduler } from "./scheduler.ts";
import { TaskReports } from "./task-reports.ts";

const REPORT_MILLISECONDS = 1000;
const SIGNAL_RETRY_MILLISECONDS = 1000;

export interface JobRequest {
  settings: JobSettings;
  /** The cluster's folder. */
  dir: string;
  /** Starts the workers: srun, with all its arguments. */
  command: readonly string[];
  /** Why the job's script could not get ready, if it could not. */
  scriptFailure: string | undefined;
  notice(message: string): void;
}

/** Starts and signals workers through srun, from inside the job. */
export class SlurmJobControl implements JobControl {
  readonly attemptFiles: Record<string, string>;
  readonly scheduler = slurmScheduler(
    ({ run, attempt }) =>
      // If `launcher.signal` is set, a program that survived it must have handled it. The default signal is ignored by
      // a program with no handler, so look for the handler's marker.
      this.#wasWarned && (!this.job.settings.signal_is_default || run.hasMarker(attempt, "handlesWarning")),
  );
  #folder: WorkingFolder | undefined;
  #meeting = { masterAddress: "", masterPort: 0 };
  #releasePort = (): void => {};
  #srun: ChildProcess | undefined;
  #startsEachRank = true;
  #wasWarned = false;

  constructor(private readonly job: JobRequest) {
    this.attemptFiles = { [markers.submission]: job.settings.submission };
  }

  async prepare({ run, attempt }: Launch): Promise<Obstacle> {
    const { settings, dir, scriptFailure, notice } = this.job;
    const blocker = findBlocker(settings.after);
    if (blocker) return { cause: "cancelled", message: `not started, because ${blocker} did not succeed` };
    if (scriptFailure) return { cause: "exited", message: withLogEnd(scriptFailure, run.path("slurm.log")) };
    this.#folder = await openJobFolder(run, dir, settings);
    for (const line of this.#folder.notices) notice(line);
    makeFolder(run.attemptPath(attempt, markers.ended));

    const hosts = await askSlurm("scontrol", "show", "hostnames", process.env.SLURM_JOB_NODELIST ?? "");
    this.#releasePort();
    const { port, release } = await reservePort();
    this.#meeting = { masterAddress: hosts?.split("\n")[0] || (process.env.SLURMD_NODENAME ?? ""), masterPort: port };
    this.#releasePort = release;
    return undefined;
  }

  async start({ run, attempt, plan }: Launch, restarts: number, report: (news: WorkerNews) => void): Promise<void> {
    const [program = "srun", ...args] = this.job.command;
    const env = { ...process.env, ...workerEnv(run.record, plan.launcher, { ...this.#meeting, attempt, restarts }, 0) };
    const srun = spawn(program, args, { cwd: this.#folder?.dir, env, stdio: ["ignore", "inherit", "inherit"] });
    [this.#srun, this.#startsEachRank, this.#wasWarned] = [srun, plan.launcher.mode === "rank", false];

    const reports = new TaskReports(run.attemptPath(attempt, markers.ended));
    const relay = (exits: ReturnType<TaskReports["readNew"]>): void => {
      for (const exit of exits) report({ type: "worker-exited", exit });
    };
    const watches = this.job.settings.ends_on_failure;
    const timer = watches ? setInterval(() => relay(reports.readNew()), REPORT_MILLISECONDS) : undefined;
    try {
      const code = await new Promise<number>((resolve, reject) => {
        srun
          .once("error", reject)
          .once("exit", (status, signal) => resolve(signal ? signalExitCode(signal) : (status ?? 1)));
      });
      this.#srun = undefined;
      relay(reports.readLast());
      const message = withLogEnd(`srun failed with code ${code}`, run.path("slurm.log"));
      report({ type: "workers-gone", allReported: reports.count >= processCount(plan), code, message });
    } finally {
      clearInterval(timer);
    }
  }

  signal(signal: WorkerSignal): void {
    // srun answers TERM by killing the tasks, and needs no controller for that. It ends the other ranks after a failure itself.
    if (signal === "kill") this.#srun?.kill("SIGTERM");
    else if (signal === "abandon") this.#srun?.kill("SIGKILL");
    else if (signal === "stop") void this.#deliver("SIGTERM");
    else if (signal === "dump") void this.#deliver("SIGURG");
    else if (signal === "warn") {
      // `shell/task.sh` turns WINCH into the warning, for the rank alone. Other modes have ranks that it did not start.
      this.#wasWarned = true;
      void this.#deliver(this.#startsEachRank ? "SIGWINCH" : `SIG${this.job.settings.signal}`);
    }
  }

  remarks(): string[] {
    return this.#folder?.remarksAfterwards() ?? [];
  }

  /** Tries until the controller has taken the signal. A job that Slurm is ending is left out: Slurm has told its tasks. */
  async #deliver(signal: NodeJS.Signals): Promise<void> {
    const srun = this.#srun;
    // The signal is given by number, since scancel does not know every signal by name.
    const words = ["scancel", "--quiet", "--state=RUNNING", `--signal=${constants.signals[signal]}`, ownJobId()];
    while (this.#srun === srun && (await askSlurm(...words)) === undefined) await sleep(SIGNAL_RETRY_MILLISECONDS);
  }
}
