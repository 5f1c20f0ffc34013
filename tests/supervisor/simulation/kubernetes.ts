import { jobState } from "../../../launchers/kubernetes/job-state.ts";
import { codeIfOver, giveUpWaiting } from "../../../launchers/kubernetes/pod/pod.ts";
import { interpretExit } from "../../../src/runs/judging/outcome.ts";
import type { WorkerSignal } from "../../../src/supervisor/protocol.ts";
import { runOnClaim, SUBMISSION } from "./kubernetes-claim.ts";
import { Follower } from "./kubernetes-follower.ts";
import { Job, type Pod } from "./kubernetes-job.ts";
import { Leader } from "./kubernetes-leader.ts";
import type { Supervisor } from "./supervisor.ts";
import { EXIT_CODES } from "./workers.ts";
import type { Faults, Platform, World } from "./world.ts";

/** One run's Job, through all its pods. */
export class Kubernetes implements Platform {
  readonly name = "kubernetes";
  readonly scheduler = this;
  readonly allowsRequeue = true;
  readonly dependent = undefined;
  readonly placementSeconds = 900;
  readonly job: Job;
  /** The program of the latest first pod. */
  leader: Leader | undefined;
  readonly #run: ReturnType<typeof runOnClaim>;

  constructor(private readonly world: World) {
    const { random, program, policy } = world;
    policy.scheduler = { warningExitCode: -1 };
    this.job = new Job(world, Math.min(random.pick([1, 2, 3, 3]), program.ranks), (pod) => this.#runIn(pod));
    this.#run = runOnClaim(world);
  }

  get isOver(): boolean {
    return !this.job.isActive && this.job.livePods.length === 0;
  }

  get faults(): Faults {
    const { world, job } = this;
    const { random } = world;
    const one = (pods: Pod[]): Pod[] => (pods.length > 0 ? [random.pick(pods)] : []);
    const placed = job.livePods.filter(({ listed }) => listed.spec.nodeName);
    const running = placed.filter(({ isAlive }) => isAlive);
    const [first, others] = [placed.filter(({ index }) => index === 0), placed.filter(({ index }) => index > 0)];
    const evict = (pods: Pod[]) => this.#strike("eviction", pods, (pod) => job.evict(pod));
    return {
      "first pod evicted": () => evict(first),
      "another pod evicted": () => evict(one(others)),
      "all pods evicted": () => evict(placed),
      "eviction without grace": () => this.#strike("eviction without grace", one(running), (pod) => job.evict(pod, 0)),
      "eviction from a full cluster": () => this.#takeRoom() && evict(random.chance(0.5) ? placed : one(placed)),
      "pod out of memory": () =>
        this.#strike("pod out of memory", one(running), (pod) => job.exit(pod, EXIT_CODES.SIGKILL, "OOMKilled")),
      "node lost": () => this.#strike("node lost", one(running), (pod) => job.loseNode(pod, random.pick([0, 0, 5000]))),
      cancel: () => world.requestStop(false, () => this.#deleteSoon()),
      "cancel --force": () => world.requestStop(true, () => this.#deleteSoon(1)),
      "Job deleted": () => this.#deleteJob(),
    };
  }

  launch(): void {
    if (this.world.random.chance(0.05)) this.#takeRoom();
    this.job.begin();
  }

  /** Nobody ends a Job that only waits for pods, so that has to end by itself. */
  endHungRun(): void {
    const { supervisor, folder } = this.world;
    if (!supervisor?.isAlive) return;
    if (folder.isWritable) this.faults.cancel();
    else this.#deleteJob();
  }

  start(): void {
    this.leader?.start();
  }

  signal(_: Supervisor, signal: WorkerSignal): void {
    this.leader?.signal(signal);
  }

  release(supervisor: Supervisor, code: number): void {
    this.leader?.release(supervisor, code);
  }

  finalState(): string | undefined {
    const { stop } = this.world.folder.latest;
    const shown = this.#jobState().exit;
    return shown && (shown.outcome ?? interpretExit({ exit: shown, stop, step: 0 })).state;
  }

  isShownRunning(): boolean {
    return this.#jobState().phase === "running";
  }

  // `PodScheduler` does each of these at once, so its promises need not be awaited.
  ask(supervisor: Supervisor, answer): void {
    const { view } = (this.leader as Leader).scheduler;
    this.world.clock.after(0, () => answer(view), supervisor);
  }

  requeue(_: Supervisor, action, done: () => void): void {
    void this.leader?.scheduler.requeue(action);
    done();
  }

  withdraw(supervisor: Supervisor, done: () => void): void {
    void this.leader?.scheduler.withdraw();
    this.world.clock.after(0, done, supervisor);
  }

  codeIfOver(pod: Pod): number | undefined {
    return codeIfOver(this.#ownPod(pod));
  }

  giveUpWaiting(pod: Pod): number {
    this.world.note("placement timeout");
    return giveUpWaiting(this.#ownPod(pod), "the pods did not meet");
  }

  #jobState() {
    const { exit, isBegun } = this.world.folder.latest;
    return jobState({
      name: "run",
      job: this.job.listed,
      pods: this.job.pods.map(({ listed }) => listed),
      warnings: [],
      heldFor: undefined,
      exit,
      isBegun,
      isCancelled: this.world.folder.attempts.slice(-2).some(({ stop }) => stop?.reason === "cancelled"),
      mayBeUnsubmitted: false,
    });
  }

  #ownPod({ index }: Pod) {
    const { placementSeconds: placement_seconds, world } = this;
    const settings = { submission: SUBMISSION, placement_seconds, max_requeues: world.policy.maxRequeues };
    return { run: this.#run, settings, index, notice: () => {} };
  }

  #runIn(pod: Pod): void {
    if (pod.index > 0) pod.program = new Follower(this.world, this, pod);
    else {
      pod.program = this.leader = new Leader(this.world, this, pod);
      this.leader.awaitGang();
      for (const { program } of this.job.livePods) if (program instanceof Follower) program.seek();
    }
  }

  #strike(fault: string, pods: Pod[], act: (pod: Pod) => void): boolean {
    if (pods.length === 0) return false;
    this.world.note(fault);
    for (const pod of pods) {
      this.world.log(pod.listed.metadata.name, fault);
      pod.fault = fault;
      act(pod);
    }
    return true;
  }

  /** One pod no longer fits. A Job of which no pod fits holds nothing and rightly waits, so that lasts only a while. */
  #takeRoom(): true {
    const { job, world } = this;
    job.setRoom(job.size - 1);
    if (job.size === 1 || world.random.chance(0.5)) world.clock.after(2000, () => job.setRoom(job.size));
    return world.note("no room");
  }

  #deleteSoon(graceSeconds?: number): void {
    this.world.clock.after(this.world.random.lag(), () => this.job.delete(graceSeconds));
  }

  #deleteJob(): boolean {
    if (!this.job.listed) return false;
    this.job.delete();
    return this.world.note("Job deleted");
  }
}
