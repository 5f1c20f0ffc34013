import type { Report } from "../../../launchers/kubernetes/pod/messages.ts";
import { REPLACE } from "../../../launchers/kubernetes/pod/settings.ts";
import { WAIT_SECONDS } from "../../../src/supervisor/turn.ts";
import type { Kubernetes } from "./kubernetes.ts";
import type { Pod, PodProgram } from "./kubernetes-job.ts";
import type { Leader } from "./kubernetes-leader.ts";
import type { Workers } from "./workers.ts";
import type { World } from "./world.ts";

/** How long a dead peer goes unnoticed: until the keep-alive fails, or until TCP gives up on data that was sent. */
export const SILENCE_SECONDS = [40, 40, 900];

export const nodeOf = ({ index }: Pod): string => `node${index + 1}`;

/** One connection. Reports take a while and keep their order. Orders arrive at once. */
export class Link {
  /** The first pod has heard of this one's eviction. */
  isEvicted = false;
  #lastArrival = 0;
  #isClosed = false;

  constructor(
    private readonly world: World,
    private readonly leader: Leader,
    readonly follower: Follower,
  ) {}

  /** No report means that the connection has closed. */
  send(report: Report | undefined, seconds = this.world.random.lag()): void {
    const { clock } = this.world;
    const arrive = () => {
      if (this.#isClosed) return;
      this.#isClosed = !report;
      this.leader.hear(this, report);
    };
    this.#lastArrival = Math.max(this.#lastArrival + 0.001, clock.now + seconds);
    clock.after(this.#lastArrival - clock.now, arrive, this.leader.pod);
  }

  /** From the first pod's end. */
  destroy(): void {
    this.#lastArrival = 0;
    this.send(undefined, 0);
    this.follower.loseLink(this, this.world.random.lag());
  }
}

/** Follows `launchers/kubernetes/pod/follower.ts`, which waits on sockets and so cannot be called. */
export class Follower implements PodProgram {
  #link: Link | undefined;
  #workers: Workers | undefined;
  #since = 0;

  constructor(
    private readonly world: World,
    private readonly cluster: Kubernetes,
    readonly pod: Pod,
  ) {
    this.#waitAnew();
  }

  /** One turn of its search for the first pod. It is taken only when something has changed. */
  seek(): void {
    const { pod, cluster, world } = this;
    if (!pod.isAlive || this.#link || this.#workers) return;
    const isLate = world.clock.now - this.#since > cluster.placementSeconds;
    const code = pod.hasTerm ? REPLACE : (cluster.codeIfOver(pod) ?? (isLate ? cluster.giveUpWaiting(pod) : undefined));
    if (code !== undefined) cluster.job.exit(pod, code);
    else if (cluster.leader?.pod.isAlive) {
      this.#link = cluster.leader.accept(this);
      this.#link.send({ type: "hello", index: pod.index, token: "" });
    }
  }

  onTerm(): void {
    this.#link?.send({ type: "evicted" });
    this.#leaveIfEvicted();
  }

  onEnd(isSilent: boolean): void {
    this.#workers?.loseNode(nodeOf(this.pod));
    this.#link?.send(undefined, isSilent ? this.world.random.pick(SILENCE_SECONDS) : undefined);
    this.#link = undefined;
  }

  /** False if the order did not reach it. */
  start(link: Link, workers: Workers): boolean {
    if (link === this.#link) this.#workers = workers;
    return link === this.#link;
  }

  end(link: Link, code: number): void {
    if (link === this.#link) this.cluster.job.exit(this.pod, code);
  }

  abandon(link: Link): void {
    if (link === this.#link) this.#giveUpOn(this.#workers);
  }

  #giveUpOn(workers: Workers | undefined): void {
    if (!workers || workers !== this.#workers) return;
    workers.loseNode(nodeOf(this.pod));
    this.#onGone();
  }

  onWorkerExit(rank: number, code: number): void {
    this.#link?.send({ type: "exited", exit: { code, rank } });
    if (this.#workers?.livingOn(nodeOf(this.pod)).length === 0) this.#onGone();
  }

  loseLink(link: Link, seconds: number): void {
    const notice = () => {
      if (link !== this.#link) return;
      this.#link = undefined;
      const workers = this.#workers;
      if (!workers) return this.#waitAnew();
      workers.kill(nodeOf(this.pod));
      this.world.clock.after(WAIT_SECONDS.killedWorkers, () => this.#giveUpOn(workers), this.pod);
    };
    this.world.clock.after(seconds, notice, this.pod);
  }

  #onGone(): void {
    this.#workers = undefined;
    if (this.#link) this.#link.send({ type: "gone" });
    else this.#waitAnew();
    this.#leaveIfEvicted();
  }

  #leaveIfEvicted(): void {
    if (this.pod.hasTerm && !this.#workers) this.cluster.job.exit(this.pod, REPLACE);
  }

  #waitAnew(): void {
    const { clock } = this.world;
    this.#since = clock.now;
    for (const seconds of [0.25, this.cluster.placementSeconds + 0.25])
      clock.after(seconds, () => this.seek(), this.pod);
  }
}
