import { runJob } from "../../../launchers/kubernetes/manifests.ts";
import { type Job as ListedJob, type Pod as ListedPod, MAIN } from "../../../launchers/kubernetes/objects.ts";
import type { Process } from "./clock.ts";
import { Violation } from "./invariants.ts";
import { EXIT_CODES } from "./workers.ts";
import type { World } from "./world.ts";

const FIRST_BACK_OFF_SECONDS = 10;
const LONGEST_BACK_OFF_SECONDS = 600;
/** Kubernetes notices a silent node after 40 s, and its pods tolerate that for five minutes more. */
const TOLERATION_SECONDS = 340;
/** More than the limits on requeues and retries can add up to. */
const MOST_PODS = 150;
const DISRUPTED = { type: "DisruptionTarget", status: "True" };
const UNPLACED = { type: "PodScheduled", status: "False", message: "Insufficient nvidia.com/gpu" };

/** What runs in a pod, once its script has got ready. */
export interface PodProgram {
  onTerm(): void;
  /** Its process is gone. If that `isSilent`, its connections are not closed. */
  onEnd(isSilent: boolean): void;
}

export class Pod implements Process {
  /** Whether its container really runs. `listed` is what Kubernetes says. */
  isAlive = false;
  frozenUntil = 0;
  hasTerm = false;
  program: PodProgram | undefined;
  /** The fault that has struck it. */
  fault: string | undefined;
  readonly listed: ListedPod;

  constructor(
    readonly index: number,
    name: string,
  ) {
    this.listed = { metadata: { name, uid: name }, spec: {}, status: { phase: "Pending", conditions: [UNPLACED] } };
  }

  get mayStart(): boolean {
    return this.listed.status.phase === "Pending";
  }

  get hasEnded(): boolean {
    return this.listed.status.phase === "Succeeded" || this.listed.status.phase === "Failed";
  }
}

/** Kubernetes' Job controller, scheduler and kubelets, acting on the real manifest of a run's Job. */
export class Job {
  /** Undefined once the Job has been deleted. */
  listed: ListedJob | undefined;
  pods: Pod[] = [];
  readonly #rules;
  readonly #graceSeconds: number;
  /** How many of its pods the cluster has room for. */
  #room: number;
  #isEnding = false;
  #made = 0;
  #failures = 0;
  #successes = 0;

  constructor(
    private readonly world: World,
    readonly size: number,
    private readonly run: (pod: Pod) => void,
  ) {
    const { graceSeconds } = world.policy;
    const { metadata, spec } = runJob({ pod: {} }, { name: "run", submission: "own", nodes: size, graceSeconds });
    this.listed = { metadata, spec };
    this.#rules = spec.podFailurePolicy.rules;
    this.#graceSeconds = spec.template.spec.terminationGracePeriodSeconds;
    this.#room = size;
  }

  get isActive(): boolean {
    return !this.#isEnding;
  }

  get livePods(): Pod[] {
    return this.pods.filter(({ hasEnded }) => !hasEnded);
  }

  begin(): void {
    for (let index = 0; index < this.size; index++) this.#makePod(index);
  }

  /** Pods that have a node keep it. */
  setRoom(pods: number): void {
    this.#room = pods;
    this.#place();
  }

  evict(pod: Pod, graceSeconds = this.#graceSeconds): void {
    pod.listed.status.conditions?.push(DISRUPTED);
    this.#deletePod(pod, graceSeconds);
  }

  /** The pod is listed as running, and is not replaced, until its node is back or has been removed. */
  loseNode(pod: Pod, secondsUntilRemoved: number): void {
    const { clock } = this.world;
    pod.isAlive = false;
    pod.program?.onEnd(true);
    clock.after(TOLERATION_SECONDS, () => {
      this.evict(pod);
      pod.listed.status.conditions = [
        { ...DISRUPTED, reason: "DeletionByTaintManager" },
        { type: "Ready", status: "False" },
      ];
    });
    clock.after(TOLERATION_SECONDS + secondsUntilRemoved, () => this.#conclude(pod, undefined));
  }

  /** The Job is gone at once, and its pods are deleted a moment later. */
  delete(graceSeconds = this.#graceSeconds): void {
    this.listed = undefined;
    this.#endPods("Job deleted", graceSeconds);
  }

  /** The pod's container ends, and takes all its processes with it. */
  exit(pod: Pod, exitCode: number, reason = "Error"): void {
    if (!pod.isAlive) return;
    pod.isAlive = false;
    this.world.log(pod.listed.metadata.name, "exits with code", exitCode);
    pod.program?.onEnd(false);
    this.world.clock.after(this.world.random.lag(), () => this.#conclude(pod, { exitCode, reason }));
    this.world.onTurningPoint();
  }

  #makePod(index: number): void {
    if (this.#isEnding) return;
    if (this.#made === MOST_PODS) throw new Violation("liveness", "the Job's pods are replaced for ever");
    this.pods.push(new Pod(index, `pod ${index}.${this.#made++}`));
    this.#place();
  }

  #place(): void {
    const { clock, random } = this.world;
    const waiting = this.livePods.filter(({ listed }) => !listed.spec.nodeName);
    if (waiting.length === 0 || this.livePods.length - waiting.length >= this.#room) return;
    const pod = random.pick(waiting);
    pod.listed.spec.nodeName = "node";
    pod.listed.status.conditions = [];
    clock.after(random.pick([0.5, 0.5, 3]), () => this.#start(pod));
    this.#place();
  }

  #start(pod: Pod): void {
    if (pod.hasEnded) return;
    pod.isAlive = true;
    pod.listed.status.phase = "Running";
    this.world.log(pod.listed.metadata.name, "starts");
    this.world.clock.after(this.world.random.lag(), () => this.run(pod), pod);
  }

  #deletePod(pod: Pod, graceSeconds: number): void {
    const { clock, random } = this.world;
    pod.listed.metadata.deletionTimestamp = "now";
    if (pod.mayStart) this.#conclude(pod, undefined);
    const term = () => {
      if (pod.hasTerm) return;
      pod.hasTerm = true;
      this.world.log(pod.listed.metadata.name, "gets TERM");
      if (pod.program) pod.program.onTerm();
      else this.exit(pod, EXIT_CODES.SIGTERM);
    };
    const kill = () => this.world.note("pod killed after its grace") && this.exit(pod, EXIT_CODES.SIGKILL);
    const lag = random.lag();
    if (graceSeconds > 0) clock.after(lag, term, pod);
    clock.after(lag + graceSeconds, kill, pod);
  }

  #conclude(pod: Pod, terminated: { exitCode: number; reason: string } | undefined): void {
    const { status, metadata } = pod.listed;
    status.phase = terminated?.exitCode === 0 ? "Succeeded" : "Failed";
    status.containerStatuses = terminated && [{ name: MAIN, state: { terminated } }];
    if (metadata.deletionTimestamp) this.pods = this.pods.filter((other) => other !== pod);
    this.#place();
    if (this.#isEnding) return;
    if (status.phase === "Succeeded") {
      if (++this.#successes === this.size) this.#end("Complete");
    } else if (this.#isIgnored(pod, terminated?.exitCode)) {
      const seconds = Math.min(FIRST_BACK_OFF_SECONDS * 2 ** this.#failures++, LONGEST_BACK_OFF_SECONDS);
      this.world.clock.after(seconds, () => this.#makePod(pod.index));
    } else this.#end("Failed");
  }

  #isIgnored({ listed }: Pod, exitCode: number | undefined): boolean {
    const has = ({ type, status }) =>
      listed.status.conditions?.some((own) => own.type === type && own.status === status);
    const rule = this.#rules.find(
      (each) => each.onPodConditions?.some(has) || each.onExitCodes?.values.includes(exitCode),
    );
    return rule?.action === "Ignore";
  }

  #end(type: "Complete" | "Failed"): void {
    this.world.log("kubernetes", type);
    (this.listed as ListedJob).status = { conditions: [{ type, status: "True", message: type }] };
    this.#endPods("ended with its Job", this.#graceSeconds);
  }

  #endPods(fault: string, graceSeconds: number): void {
    const { clock, random } = this.world;
    this.#isEnding = true;
    for (const pod of this.livePods) {
      pod.fault ??= fault;
      clock.after(random.lag(), () => pod.hasEnded || this.#deletePod(pod, graceSeconds));
    }
  }
}
