import { STOPPED_EXIT_CODE } from "../../../schemas/run.ts";
import type { WorkerExit, WorkerSignal } from "../../../src/supervisor/protocol.ts";
import type { Controller } from "./slurm-controller.ts";
import type { Supervisor } from "./supervisor.ts";
import { EXIT_CODES, Workers } from "./workers.ts";
import type { World } from "./world.ts";

/** One srun, with the notes that its tasks leave as they end. */
export class Step {
  readonly workers: Workers;
  #unread: WorkerExit[] = [];
  #notes = 0;
  #code = 0;
  #isOver = false;

  constructor(
    private readonly world: World,
    private readonly controller: Controller,
    private readonly supervisor: Supervisor,
    nodes: readonly string[],
  ) {
    this.workers = new Workers(world, supervisor.attempt, nodes, (rank, code) => this.#onExit(rank, code));
  }

  signal(signal: WorkerSignal): void {
    if (signal === "kill") this.workers.kill();
    else if (signal === "stop") this.#deliver("SIGTERM");
    else if (signal === "warn") this.#deliver("SIGUSR1");
  }

  #deliver(signal: "SIGTERM" | "SIGUSR1"): void {
    const send = () => {
      this.workers.signal(signal);
      return true;
    };
    this.controller.call(this.supervisor, send, (isSent) => {
      if (!isSent && !this.#isOver) this.world.clock.after(1, () => this.#deliver(signal), this.supervisor);
    });
  }

  #onExit(rank: number, code: number | undefined): void {
    const { clock, random, folder } = this.world;
    // A task that is killed leaves no note. One that vanishes with its node does not even change srun's exit code.
    if (code !== undefined && code !== EXIT_CODES.SIGKILL && folder.disk !== "read-only") {
      this.#notes++;
      this.#unread.push({ code, rank, node: this.workers.nodeOf(rank) });
      if (code !== 0) clock.after(random.between(0, 1), () => this.#relay(), this.supervisor);
    }
    if (code && code !== STOPPED_EXIT_CODE && this.#code === 0) {
      this.#code = code;
      clock.after(random.lag(), () => this.workers.kill());
    }
    if (this.workers.living.length === 0) clock.after(random.lag(), () => this.#end(), this.supervisor);
  }

  #relay(): void {
    for (const exit of this.#unread.splice(0)) this.supervisor.observe({ type: "worker-exited", exit });
  }

  #end(): void {
    this.#isOver = true;
    this.#relay();
    const allReported = this.#notes === this.world.program.ranks;
    this.supervisor.observe({ type: "workers-gone", allReported, code: this.#code, message: "srun failed" });
  }
}
