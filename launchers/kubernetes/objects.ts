// The parts of Kubernetes' objects that are read here, and what they say.

export const LABELS = {
  submission: "recipe/submission",
  /** The Job that a pod belongs to. Kubernetes' own label for that has changed its name. */
  job: "recipe/job",
  /** Marks a Job that is suspended until this launcher or its driver lets it start. */
  held: "recipe/held",
  kueue: "kueue.x-k8s.io/queue-name",
};

/** The container that runs the workers. */
export const MAIN = "main";

interface Metadata {
  name: string;
  namespace?: string;
  uid?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  deletionTimestamp?: string;
}

interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface Job {
  kind?: "Job";
  metadata: Metadata;
  spec: { parallelism?: number; suspend?: boolean };
  status?: { conditions?: Condition[] };
}

interface ContainerStatus {
  name: string;
  state?: {
    waiting?: { reason?: string; message?: string };
    terminated?: { exitCode: number; reason?: string; message?: string };
  };
}

export interface Pod {
  kind?: "Pod";
  metadata: Metadata;
  spec: { nodeName?: string };
  status: {
    phase: string;
    reason?: string;
    message?: string;
    conditions?: Condition[];
    containerStatuses?: ContainerStatus[];
    initContainerStatuses?: ContainerStatus[];
  };
}

export interface WarningEvent {
  involvedObject: { uid?: string };
  reason?: string;
  message?: string;
}

/** Jobs and their pods, as one moment's listing shows them. */
export class Listing {
  readonly #jobs: Map<string, Job>;
  readonly #pods = new Map<string | undefined, Pod[]>();

  constructor(jobs: readonly Job[], pods: readonly Pod[]) {
    this.#jobs = new Map(jobs.map((job) => [job.metadata.name, job]));
    for (const pod of pods) {
      const job = pod.metadata.labels?.[LABELS.job];
      this.#pods.set(job, [...(this.#pods.get(job) ?? []), pod]);
    }
  }

  job(name: string): Job | undefined {
    return this.#jobs.get(name);
  }

  jobsOf(submission: string): Job[] {
    return [...this.#jobs.values()].filter(({ metadata }) => metadata.labels?.[LABELS.submission] === submission);
  }

  pods(job: string): Pod[] {
    return this.#pods.get(job) ?? [];
  }

  /** Whether nothing of this Job runs or ever will. A deleted Job's pods still get their grace. */
  isOver(name: string): boolean {
    const job = this.job(name);
    return (!job || endOf(job) !== undefined) && !this.pods(name).some(mayRun);
  }
}

export const ofSubmissions = (names: Iterable<string>): string => `${LABELS.submission} in (${[...new Set(names)]})`;

export const isHeld = (job: Job): boolean => job.metadata.labels?.[LABELS.held] !== undefined;
export const isRunning = (pod: Pod): boolean => pod.status.phase === "Running" && !isStranded(pod);
export const isPending = ({ status }: Pod): boolean => status.phase === "Pending";

/** Whether it runs, or has a node and could start at any moment. */
export const mayRun = (pod: Pod): boolean =>
  isRunning(pod) || (isPending(pod) && pod.spec.nodeName !== undefined && !pod.metadata.deletionTimestamp);

function conditionOf({ status }: Pod, type: string): Condition | undefined {
  return status.conditions?.find((condition) => condition.type === type);
}

/** A pod whose node has gone silent is listed as running, and is not replaced, until that node is back or removed. */
function isStranded(pod: Pod): boolean {
  const isGivenUp = conditionOf(pod, "DisruptionTarget")?.reason === "DeletionByTaintManager";
  return pod.status.phase === "Running" && isGivenUp && conditionOf(pod, "Ready")?.status === "False";
}

export function endOf({ status }: Job): Condition | undefined {
  return status?.conditions?.find(({ type, status }) => status === "True" && /^(Complete|Failed)$/.test(type));
}

/** The merge patch that lets a held Job start. Under Kueue it stays suspended until Kueue admits it. */
export function releasePatch(queue: string | undefined): object {
  const labels = { [LABELS.held]: null, ...(queue && { [LABELS.kueue]: queue }) };
  return { metadata: { labels }, spec: { suspend: queue !== undefined } };
}

/** What keeps a placed pod's containers from starting, if it is more than the usual wait. */
export function containerTrouble({ status }: Pod): string | undefined {
  const waits = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])].map(
    ({ state }) => state?.waiting,
  );
  const wait = waits.find((each) => each?.reason && !/^(ContainerCreating|PodInitializing)$/.test(each.reason));
  return wait && [wait.reason, wait.message].filter(Boolean).join(": ");
}

/** Why a Job does not have all its pods running, where Kubernetes says why. */
export function whyNotRunning(job: Job, pods: readonly Pod[], warnings: readonly WarningEvent[]): string | undefined {
  const stranded = pods.find(isStranded)?.metadata.name;
  if (stranded) {
    return `the node of the pod ${stranded} does not answer. If it is gone for good, run: kubectl delete pod ${stranded} --force`;
  }
  const warningOn = ({ metadata }: Job | Pod, reason: RegExp): string | undefined =>
    warnings.findLast((event) => event.involvedObject.uid === metadata.uid && reason.test(event.reason ?? ""))?.message;
  const reasons = pods.filter(isPending).map((pod) => {
    const placing = pod.status.conditions?.find(({ type, status }) => type === "PodScheduled" && status === "False");
    if (placing) return `no node fits: ${placing.message ?? placing.reason}`;
    const trouble = containerTrouble(pod) ?? warningOn(pod, /^Failed(Mount|AttachVolume|CreatePodSandBox)$/);
    return trouble && `a container cannot start: ${trouble}`;
  });
  const [wanted, running] = [job.spec.parallelism ?? 1, pods.filter(isRunning).length];
  // A quota does not refuse the Job, but only its pods, and an event is the one trace of that.
  const refusal = running + reasons.length < wanted ? warningOn(job, /^FailedCreate$/) : undefined;
  const reason = refusal ? `a pod is refused: ${refusal.replace(/^Error creating: /, "")}` : reasons.find(Boolean);
  return reason && (running > 0 ? `${running} of ${wanted} pods are placed, and ${reason}` : reason);
}

/** Describes how one of these pods failed. It skips pods that were ended as a result, or that asked to be replaced. */
export function podFailure(pods: readonly Pod[], replacedOn: readonly number[] = []): string | undefined {
  const undisturbed = pods.filter((pod) => conditionOf(pod, "DisruptionTarget")?.status !== "True");
  const failures = undisturbed.flatMap(({ metadata, status }) => {
    const end = status.containerStatuses?.find(({ name }) => name === MAIN)?.state?.terminated;
    if (status.phase !== "Failed" || metadata.deletionTimestamp || replacedOn.includes(end?.exitCode ?? 0)) return [];
    const reason = status.reason ?? (end?.reason === "Error" ? undefined : end?.reason);
    const how = [reason, end && `exit code ${end.exitCode}`].filter(Boolean).join(", ");
    const message = (status.message ?? end?.message)?.trim();
    return `the pod ${metadata.name} failed (${how})${message ? `: ${message}` : ""}`;
  });
  return failures[0];
}

/** Says why a Job should be ended, if one of its pods got a node, and so its GPUs, before this time and has not started. */
export function stuckPod(pods: readonly Pod[], placedBefore: number): string | undefined {
  const stuck = pods.filter(isPending).find(({ status }) => {
    const placed = status.conditions?.find(({ type, status }) => type === "PodScheduled" && status === "True");
    return Date.parse(placed?.lastTransitionTime ?? "") / 1000 < placedBefore;
  });
  if (!stuck) return undefined;
  const trouble = containerTrouble(stuck);
  return `the pod ${stuck.metadata.name} was given a node but did not start within the cluster's placement_timeout${trouble ? `: ${trouble}` : ""}`;
}
