import { readJobState } from "../../../launchers/slurm/job/scheduler.ts";
import { jobState } from "../../../launchers/slurm/slurm-state.ts";
import { interpretExit } from "../../../src/runs/judging/outcome.ts";
import type { WorkerSignal } from "../../../src/supervisor/protocol.ts";
import { duration } from "./scenario.ts";
import { Controller } from "./slurm-controller.ts";
import { Step } from "./slurm-step.ts";
import { Supervisor } from "./supervisor.ts";
import { EXIT_CODES } from "./workers.ts";
import type { Faults, Platform, World } from "./world.ts";

const NODES = ["node1", "node2", "node3", "node4"];
const KILL_WAIT_SECONDS = 30;
const PREEMPTION_GRACE_SECONDS = 40;

/** One Slurm job, through all its allocations. */
export class Slurm implements Platform {
  readonly name = "slurm";
  readonly scheduler = this;
  readonly allowsRequeue: boolean;
  dependent: "waiting" | "started" | "cancelled" | undefined;
  readonly #controller: Controller;
  readonly #timeLimit: number;
  #state = "PENDING";
  /** The state that follows COMPLETING. */
  #nextState = "";
  #restarts = 0;
  #excluded: string[] = [];
  #allocation = { restarts: 0, nodes: NODES, isPreempted: false, downNode: "" };
  #step: Step | undefined;

  constructor(private readonly world: World) {
    const { random, program, policy } = world;
    policy.scheduler = { warningExitCode: EXIT_CODES.SIGUSR1 };
    this.allowsRequeue = random.chance(0.9);
    this.dependent = random.chance(0.5) ? "waiting" : undefined;
    this.#controller = new Controller(world);
    this.#timeLimit = random.chance(0.3) ? duration(program) * random.between(0.5, 1.2) + 2 : 20_000;
  }

  get isOver(): boolean {
    return this.#state !== "PENDING" && this.#state !== "RUNNING" && this.#state !== "COMPLETING";
  }

  get faults(): Faults {
    const { world } = this;
    const whileRunning = (what: string, act: () => void) => () => {
      if (this.#state !== "RUNNING") return false;
      world.note(what);
      act();
      return true;
    };
    return {
      preemption: whileRunning("preemption", () => this.#preempt()),
      "preemption with grace": whileRunning("preemption with grace", () => this.#preemptGently()),
      "node lost": whileRunning("node lost", () => this.#loseNode()),
      "outside requeue": () => this.allowsRequeue && whileRunning("outside requeue", () => this.#end("PENDING"))(),
      scancel: () => this.#cancel() && this.#noteCancel(),
      cancel: () => world.requestStop(false, () => this.#cancel()),
      "cancel --force": () =>
        world.requestStop(true, () => {
          this.#step?.workers.kill();
          this.#cancel();
        }),
      "controller silent": () => this.#controller.fail("silent", world.random.pick([15, 15, 2000])),
      "controller flaky": () => this.#controller.fail("flaky", 20),
    };
  }

  launch(): void {
    this.#setState("PENDING");
    this.world.clock.after(this.#restarts > 0 ? 10 : 0, () => this.#state === "PENDING" && this.#allocate());
  }

  start(supervisor: Supervisor): void {
    this.#step = new Step(this.world, this.#controller, supervisor, this.#allocation.nodes);
    // srun cannot make a step in a job that is ending.
    if (this.#state !== "RUNNING") this.#step.workers.kill();
  }

  signal(_: Supervisor, signal: WorkerSignal): void {
    this.#step?.signal(signal);
  }

  release(_: Supervisor, code: number): void {
    // Slurm drains a node whose processes it cannot kill, so they never write again.
    for (const node of this.#allocation.nodes) this.#step?.workers.loseNode(node);
    if (this.#state === "RUNNING") this.#setState(code === 0 ? "COMPLETED" : "FAILED");
    else if (this.#nextState === "PENDING") this.launch();
    else this.#setState(this.#nextState);
  }

  finalState(): string | undefined {
    const { exit, stop } = this.world.folder.latest;
    if (!this.isOver && (!exit || exit.next)) return undefined;
    const row = { state: this.#state, note: "None", name: "run" };
    const shown = jobState({ id: "7", row, exit, cancelled: stop?.reason === "cancelled" }).exit;
    return shown && (shown.outcome ?? interpretExit({ exit: shown, stop, step: 0 })).state;
  }

  ask(supervisor: Supervisor, answer): void {
    this.#controller.call(supervisor, () => this.#describe(), answer);
  }

  requeue(supervisor: Supervisor, { revive, exclude }, done: () => void): void {
    const requeue = () => {
      if (!this.allowsRequeue || (this.#state !== "RUNNING" && (!revive || this.#nextState === "PENDING"))) return;
      this.#excluded = exclude;
      this.world.note(this.#state === "RUNNING" ? "own requeue" : "own requeue after the time limit");
      this.#end("PENDING");
    };
    this.#controller.call(supervisor, requeue, done);
  }

  withdraw(supervisor: Supervisor, done: () => void): void {
    this.#controller.call(supervisor, () => this.#cancel() && this.world.note("withdrawn"), done);
  }

  #allocate(): void {
    const { world } = this;
    const { clock, random } = world;
    const nodes = NODES.filter((node) => !this.#excluded.includes(node)).slice(0, Math.min(2, world.program.ranks));
    this.#allocation = { restarts: this.#restarts, nodes, isPreempted: false, downNode: "" };
    this.#step = undefined;
    this.#setState("RUNNING");
    const supervisor = new Supervisor(world, 0);
    const warn = () => world.note("warning") && supervisor.tell({ type: "signal", signal: "warning" });
    this.#ifStillRunning(Math.max(1, this.#timeLimit - random.pick([5, 20])), warn);
    this.#ifStillRunning(this.#timeLimit, () => world.note("time limit") && this.#end("TIMEOUT"));
    clock.after(0, () => supervisor.begin(), supervisor);
  }

  #ifStillRunning(seconds: number, act: () => void): void {
    this.world.clock.after(seconds, () => this.#state === "RUNNING" && act(), this.world.supervisor);
  }

  /** The tasks and the batch script each get TERM, in either order, and KILL later. */
  #end(nextState: string): void {
    const { clock, random } = this.world;
    const supervisor = this.world.supervisor as Supervisor;
    this.#nextState = nextState;
    if (nextState === "PENDING") this.#restarts++;
    if (this.#state !== "RUNNING") return;
    this.#setState("COMPLETING");
    clock.after(random.lag(), () => this.#step?.workers.signal("SIGTERM"), supervisor);
    supervisor.tell({ type: "signal", signal: "term" });
    const kill = () => this.world.note("killed by Slurm") && supervisor.end(EXIT_CODES.SIGKILL);
    clock.after(KILL_WAIT_SECONDS, kill, supervisor);
  }

  #preempt(): void {
    this.#allocation.isPreempted = true;
    this.#end(this.allowsRequeue ? "PENDING" : "PREEMPTED");
  }

  /** Only the tasks get TERM, and the job goes on running. */
  #preemptGently(): void {
    this.#allocation.isPreempted = true;
    this.#step?.workers.signal("SIGTERM");
    this.#ifStillRunning(PREEMPTION_GRACE_SECONDS, () => this.#preempt());
  }

  /** Slurm may take a while to end the job. The first node runs the supervisor, which need not survive. */
  #loseNode(): void {
    const { world } = this;
    const { nodes } = this.#allocation;
    const node = world.random.pick(nodes);
    const end = () => this.#end(this.allowsRequeue ? "PENDING" : "NODE_FAIL");
    this.#allocation.downNode = node;
    this.#step?.workers.loseNode(node);
    if (node === nodes[0] && world.random.chance(0.5)) {
      end();
      world.note("killed by Slurm");
      world.supervisor?.end(EXIT_CODES.SIGKILL);
    } else this.#ifStillRunning(world.random.pick([0, 0, 20]), end);
  }

  /** It does nothing to a job that is ending for good already. */
  #cancel(): boolean {
    if (this.#state === "PENDING") this.#setState("CANCELLED");
    else if (this.#state === "RUNNING" || (!this.isOver && this.#nextState === "PENDING")) this.#end("CANCELLED");
    else return false;
    return true;
  }

  #noteCancel(): true {
    this.world.cancelledAt ??= this.world.clock.now;
    return this.world.note("scancel");
  }

  #setState(state: string): void {
    this.#state = state;
    this.world.log("slurm", state);
    if (this.isOver && this.dependent) this.dependent = state === "COMPLETED" ? "started" : "cancelled";
  }

  /** What the real `readJobState` makes of the output of scontrol and sinfo. */
  #describe() {
    const { restarts, isPreempted, downNode } = this.#allocation;
    const reason = this.#state === "COMPLETING" && this.#nextState === "TIMEOUT" ? "TimeLimit" : "None";
    const job =
      `JobId=7 JobName=run UserId=u(1) GroupId=u(1) JobState=${this.#state} Reason=${reason} ` +
      `Requeue=${Number(this.allowsRequeue)} Restarts=${this.#restarts} ` +
      `PreemptTime=${isPreempted ? "2025-01-01T00:00:00" : "None"}`;
    const view = readJobState(job, downNode ? `${downNode} down*\n` : "node1 alloc\n", restarts);
    return view.interruption === "timeout" ? { ...view, hasDependents: this.dependent !== undefined } : view;
  }
}
