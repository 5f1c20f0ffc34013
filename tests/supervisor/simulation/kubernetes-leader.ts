import type { Report } from "../../../launchers/kubernetes/pod/messages.ts";
import { PodScheduler } from "../../../launchers/kubernetes/pod/scheduler.ts";
import { REPLACE } from "../../../launchers/kubernetes/pod/settings.ts";
import type { WorkerSignal } from "../../../src/supervisor/protocol.ts";
import type { Kubernetes } from "./kubernetes.ts";
import { type Follower, Link, nodeOf, SILENCE_SECONDS } from "./kubernetes-follower.ts";
import type { Pod, PodProgram } from "./kubernetes-job.ts";
import { Supervisor } from "./supervisor.ts";
import { EXIT_CODES, Workers } from "./workers.ts";
import type { World } from "./world.ts";

/** One supervisor's time with one set of pods. */
interface Allocation {
  supervisor: Supervisor;
  scheduler: PodScheduler;
  members: Link[];
  hasLostMember: boolean;
  /** Who still has workers. */
  working: Set<Link | Pod>;
}

/** Follows `leader.ts`, `gang.ts` and `job-control.ts` of `launchers/kubernetes/pod/`, around the real `PodScheduler`. */
export class Leader implements PodProgram {
  #allocation: Allocation | undefined;
  readonly #links: Link[] = [];
  readonly #gang = new Map<number, Link>();
  /** Set while it waits for the other pods. */
  #deadline: number | undefined;
  #workers: Workers | undefined;

  constructor(
    private readonly world: World,
    private readonly cluster: Kubernetes,
    readonly pod: Pod,
  ) {}

  get scheduler(): PodScheduler {
    return (this.#allocation as Allocation).scheduler;
  }

  awaitGang(): void {
    const { pod, cluster, world } = this;
    const over = cluster.codeIfOver(pod);
    if (over !== undefined) this.#dismiss(over);
    else {
      this.#deadline = world.clock.now + cluster.placementSeconds;
      for (const seconds of [0, cluster.placementSeconds + 0.1]) world.clock.after(seconds, () => this.#look(), pod);
    }
  }

  accept(follower: Follower): Link {
    this.#links.push(new Link(this.world, this, follower));
    return this.#links.at(-1) as Link;
  }

  hear(link: Link, report: Report | undefined): void {
    const { index } = link.follower.pod;
    if (this.world.trace)
      this.world.log(this.pod.listed.metadata.name, `hears pod ${index}:`, report?.type ?? "closed");
    if (report?.type === "hello") {
      this.#gang.get(index)?.destroy();
      this.#gang.set(index, link);
      this.world.clock.after(0.1, () => this.#look(), this.pod);
    }
    link.isEvicted ||= report?.type === "evicted";
    if (!report && this.#gang.get(index) === link) this.#gang.delete(index);

    const allocation = this.#allocation;
    if (!allocation?.members.includes(link)) return;
    const { supervisor, scheduler, working } = allocation;
    if (report?.type === "evicted") this.#onEviction(allocation);
    if (report?.type === "exited" && working.size > 0) supervisor.observe({ type: "worker-exited", exit: report.exit });
    if (!report) {
      allocation.hasLostMember = true;
      scheduler.noteLoss(index);
      if (working.has(link)) supervisor.observe({ type: "worker-exited", exit: { code: EXIT_CODES.SIGKILL } });
    }
    if (!report || report.type === "gone") this.#noteGone(allocation, link);
  }

  onTerm(): void {
    if (this.#allocation) this.#onEviction(this.#allocation);
    else this.#look();
  }

  onEnd(isSilent: boolean): void {
    const { random } = this.world;
    this.#workers?.loseNode(nodeOf(this.pod));
    if (this.#allocation) this.world.note("killed with its pod");
    this.#allocation?.supervisor.end(EXIT_CODES.SIGKILL);
    for (const link of this.#links)
      link.follower.loseLink(link, isSilent ? random.pick(SILENCE_SECONDS) : random.lag());
  }

  start(): void {
    const { world, pod } = this;
    const allocation = this.#allocation as Allocation;
    const { supervisor, members } = allocation;
    if (allocation.hasLostMember) {
      supervisor.tell({ type: "workers-gone", allReported: false }, 0);
      return;
    }
    const pods = [pod, ...members.map(({ follower }) => follower.pod)];
    const onExit = (rank: number, code: number | undefined): void => {
      if (code === undefined) return;
      const member = members[(rank % pods.length) - 1];
      if (member) member.follower.onWorkerExit(rank, code);
      else {
        supervisor.tell({ type: "worker-exited", exit: { code, rank } }, 0);
        if (workers.livingOn(nodeOf(pod)).length === 0)
          world.clock.after(0, () => this.#noteGone(allocation, pod), pod);
      }
    };
    const workers = new Workers(world, supervisor.attempt, pods.map(nodeOf), onExit);
    this.#workers = workers;
    allocation.working = new Set([pod, ...members]);
    for (const link of members) if (!link.follower.start(link, workers)) workers.loseNode(nodeOf(link.follower.pod));
  }

  signal(signal: WorkerSignal): void {
    if (signal === "stop" || signal === "terminate") this.#workers?.signal("SIGTERM");
    else if (signal === "kill") this.#workers?.kill();
    else if (signal === "abandon") this.#abandon(this.#allocation as Allocation);
  }

  /** The supervisor has finished, or its process has been killed. */
  release(supervisor: Supervisor, code: number): void {
    const { pod, scheduler } = this;
    this.#allocation = undefined;
    if (!pod.isAlive) return;
    if (!supervisor.hasFinished) {
      this.cluster.job.exit(pod, EXIT_CODES.SIGKILL);
      return;
    }
    const next = scheduler.afterwards(code);
    if (next !== "stay") this.#dismiss(next);
    else if (pod.hasTerm) this.cluster.job.exit(pod, REPLACE);
    else this.awaitGang();
  }

  #look(): void {
    const { pod, cluster, world } = this;
    if (this.#deadline === undefined) return;
    const members = [...this.#gang.values()].filter(({ isEvicted }) => !isEvicted);
    if (pod.hasTerm) cluster.job.exit(pod, REPLACE);
    else if (members.length === cluster.job.size - 1) this.#supervise(members);
    else if (world.clock.now > this.#deadline) this.#dismiss(cluster.giveUpWaiting(pod));
  }

  #supervise(members: Link[]): void {
    const supervisor = new Supervisor(this.world, 0);
    members.sort((one, other) => one.follower.pod.index - other.follower.pod.index);
    this.#deadline = undefined;
    this.#allocation = { supervisor, scheduler: new PodScheduler(), members, hasLostMember: false, working: new Set() };
    // A fault of which no news has come yet strikes this allocation too.
    for (const { fault } of [this.pod, ...members.map(({ follower }) => follower.pod)])
      if (fault) this.world.note(fault);
    supervisor.begin();
  }

  #onEviction({ scheduler, supervisor }: Allocation): void {
    scheduler.noteEviction();
    supervisor.observe({ type: "signal", signal: "term" });
  }

  #abandon({ members, working }: Allocation): void {
    this.#workers?.loseNode(nodeOf(this.pod));
    working.delete(this.pod);
    for (const link of members.filter((member) => working.has(member))) {
      link.destroy();
      link.follower.abandon(link);
    }
  }

  #noteGone({ working, supervisor }: Allocation, who: Link | Pod): void {
    if (working.delete(who) && working.size === 0) supervisor.observe({ type: "workers-gone", allReported: true });
  }

  #dismiss(code: number): void {
    const { clock, random } = this.world;
    this.#deadline = undefined;
    for (const link of this.#gang.values()) link.follower.end(link, code);
    clock.after(random.lag(), () => this.cluster.job.exit(this.pod, code), this.pod);
  }
}
