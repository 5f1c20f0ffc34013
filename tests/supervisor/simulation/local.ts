import type { WorkerSignal } from "../../../src/supervisor/protocol.ts";
import { Supervisor } from "./supervisor.ts";
import { EXIT_CODES, Workers } from "./workers.ts";
import type { Faults, Platform, World } from "./world.ts";

/** One machine with no scheduler. */
export class Local implements Platform {
  readonly name = "local";
  readonly scheduler = undefined;

  constructor(private readonly world: World) {}

  get isOver(): boolean {
    return !this.world.supervisors.some(({ isAlive }) => isAlive);
  }

  get faults(): Faults {
    const { world } = this;
    return {
      "Ctrl-C": () => this.#interrupt(),
      cancel: () => world.requestStop(false, () => {}),
      "cancel --force": () => world.requestStop(true, () => world.folder.latest.workers?.kill()),
      "launcher killed": () => {
        world.supervisor?.tell({ type: "orphaned" });
        return world.note("launcher killed");
      },
      "supervisor frozen": () => this.#freeze(false),
      "machine frozen": () => this.#freeze(true),
      "resume --force": () => this.#resume(),
    };
  }

  launch(): void {
    new Supervisor(this.world, this.world.folder.latest.number).begin();
  }

  endHungRun(): void {
    this.#interrupt();
  }

  start(supervisor: Supervisor): void {
    const workers = new Workers(this.world, supervisor.attempt, ["here"], (rank, code = EXIT_CODES.SIGKILL) => {
      supervisor.tell({ type: "worker-exited", exit: { code, rank } }, 0);
      if (workers.living.length === 0) supervisor.tell({ type: "workers-gone", allReported: true }, 0.01);
    });
  }

  signal({ attempt: { workers } }: Supervisor, signal: WorkerSignal): void {
    if (signal === "stop" || signal === "terminate") workers?.signal("SIGTERM");
    else if (signal === "kill") workers?.kill();
  }

  /** The reaper ends the workers of a supervisor that was killed. */
  release({ attempt }: Supervisor, code: number): void {
    if (code === EXIT_CODES.SIGKILL) attempt.workers?.kill();
  }

  /** Follows `launchers/process/machine/job-state.ts`, which reads real processes and so cannot be called. */
  finalState(): string | undefined {
    const { exit, isBegun, stop, supervisor } = this.world.folder.latest;
    if (exit && !exit.next) return exit.outcome?.state;
    if (!exit && !isBegun && stop) return "cancelled";
    if (supervisor?.isAlive) return undefined;
    return stop?.reason === "cancelled" ? "cancelled" : "failed";
  }

  #interrupt(): boolean {
    const { world } = this;
    const supervisor = world.supervisor as Supervisor;
    const force = world.saw(["Ctrl-C"], supervisor);
    supervisor.tell({ type: "request", request: { reason: "interrupted", message: "", force } }, 0);
    if (supervisor.frozenUntil <= world.clock.now) world.cancelledAt ??= world.clock.now;
    return world.note(force ? "Ctrl-C twice" : "Ctrl-C");
  }

  #freeze(withWorkers: boolean): boolean {
    const { supervisor, clock, random } = this.world;
    if (!supervisor || supervisor.frozenUntil > clock.now) return false;
    supervisor.freeze(random.pick([3, 100, 5000]));
    if (withWorkers && supervisor.attempt.workers) supervisor.attempt.workers.frozenUntil = supervisor.frozenUntil;
    return this.world.note(withWorkers ? "machine frozen" : "supervisor frozen");
  }

  /** From a container that cannot see the old attempt's processes, so only their own supervisor can end them. */
  #resume(): boolean {
    const { world } = this;
    const { folder, supervisor } = world;
    const old = folder.latest;
    if (!folder.isWritable || this.finalState()) return false;
    if (!old.exit && world.random.chance(0.5)) [old.exit, old.recordedBy] = [{ code: 1, cause: "lost" }, "resume"];
    world.note("resume --force");
    world.cancelledAt = undefined;
    folder.addAttempt(false);
    supervisor?.wake();
    this.launch();
    return true;
  }
}
