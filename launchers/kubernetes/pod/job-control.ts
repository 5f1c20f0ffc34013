import { markers } from "../../../schemas/run.ts";
import type { WorkingFolder } from "../../../src/runs/code/working-folder.ts";
import type { Launch } from "../../../src/runs/launcher.ts";
import type { JobControl, Obstacle, WorkerNews } from "../../../src/supervisor/job-control.ts";
import type { WorkerSignal } from "../../../src/supervisor/protocol.ts";
import { reservePort } from "../../process/port.ts";
import type { Workers } from "../../process/workers.ts";
import { openJobFolder } from "../../remote/job/preparation.ts";
import type { Gang, Member } from "./gang.ts";
import type { Report } from "./messages.ts";
import { type OwnPod, startWorkers } from "./pod.ts";
import { PodScheduler } from "./scheduler.ts";

const KILLED = 137;

/** Starts and signals workers in the first pod, and by messages in the others, until one of those pods is lost. */
export class PodJobControl implements JobControl {
  readonly scheduler = new PodScheduler();
  readonly attemptFiles: Record<string, string>;
  readonly #members: Member[];
  readonly #lost = new Set<Member>();
  #folder: WorkingFolder | undefined;
  #port = { port: 0, release(): void {} };
  #workers: Workers | undefined;
  /** The attempt that is running: how to report on it, and who still has workers. */
  #running: { report(news: WorkerNews): void; working: Set<Member | "this pod"> } | undefined;

  constructor(
    private readonly pod: OwnPod,
    private readonly gang: Gang,
  ) {
    this.attemptFiles = { [markers.submission]: pod.settings.submission };
    this.#members = gang.members;
  }

  /** Handles a pod's message or its disconnection. Returns true for an eviction, after which all ranks must save. */
  hear(member: Member, report: Report | undefined): boolean {
    if (!this.#members.includes(member)) return false;
    if (report?.type === "evicted") this.scheduler.noteEviction();
    if (report?.type === "exited") this.#running?.report({ type: "worker-exited", exit: report.exit });
    if (report?.type === "gone") this.#noteGone(member);
    if (!report) {
      this.#lost.add(member);
      this.scheduler.noteLoss(member.index);
      if (this.#running?.working.has(member)) this.#running.report({ type: "worker-exited", exit: { code: KILLED } });
      this.#noteGone(member);
    }
    return report?.type === "evicted";
  }

  async prepare({ run }: Launch): Promise<Obstacle> {
    const { pod } = this;
    const failure = pod.failure ?? this.#members.find((member) => member.failure)?.failure;
    if (failure) return { cause: "exited", message: failure };
    this.#folder = await openJobFolder(run, pod.dir, pod.settings);
    for (const line of this.#folder.notices) pod.notice(line);
    this.close();
    this.#port = await reservePort();
    return undefined;
  }

  async start({ attempt }: Launch, restarts: number, report: (news: WorkerNews) => void): Promise<void> {
    // Reported in a later turn, as the supervisor is still carrying out this action.
    if (this.#lost.size > 0) return void queueMicrotask(() => report({ type: "workers-gone", allReported: false }));
    const meeting = { masterAddress: this.gang.address, masterPort: this.#port.port };
    const start = { ...meeting, attempt, restarts, cwd: this.#folder?.dir as string };
    this.#running = { report, working: new Set([...this.#members, "this pod" as const]) };
    for (const { link } of this.#members) link.send({ type: "start", start });
    this.#workers = startWorkers(this.pod, start, (exit) => report({ type: "worker-exited", exit }));
    await this.#workers?.gone;
    this.#noteGone("this pod");
  }

  signal(signal: WorkerSignal): void {
    this.#workers?.signal(signal);
    for (const { link } of this.#members) link.send({ type: "signal", signal });
    if (signal !== "abandon") return;
    // A pod that does not answer must not count as present for the next attempt.
    for (const member of this.#members) if (this.#running?.working.has(member)) member.link.socket.destroy();
  }

  remarks(): string[] {
    return this.#folder?.remarksAfterwards() ?? [];
  }

  close(): void {
    this.#port.release();
  }

  #noteGone(who: Member | "this pod"): void {
    const running = this.#running;
    if (!running?.working.delete(who) || running.working.size > 0) return;
    this.#running = undefined;
    running.report({ type: "workers-gone", allReported: true });
  }
}
