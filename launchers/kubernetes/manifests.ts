import { stringify } from "yaml";
import type { KubernetesCluster } from "../../schemas/cluster.ts";
import { LABELS, MAIN } from "./objects.ts";
import { REPLACED_ON } from "./pod/settings.ts";
import { helperPodSpec, type Manifest, podSpec, type Resources } from "./pod-spec.ts";

/** How long a finished Job stays, so that the cause of a pod's death can still be read. */
const TTL_SECONDS = 3600;
/** The time that the supervisor gets to check and record the attempt, after the workers' grace period. */
const RECORDING_SECONDS = 15;
const DRIVER_TRIES = 6;

export interface JobManifest extends Manifest {
  metadata: { name: string; labels: Record<string, string> };
  spec: Manifest & { parallelism?: number; template: { metadata: Manifest; spec: Manifest } };
}

export interface RunJob {
  name: string;
  submission: string;
  nodes: number;
  command: string[];
  resources: Resources;
  graceSeconds: number;
  hasSecrets: boolean;
  isHeld: boolean;
}

/** The name of a submission's Service and Secret. */
export const sharedName = (submission: string): string => `recipe-${submission.replace(/\W|_/g, "-").toLowerCase()}`;
export const driverName = (submission: string): string => `${sharedName(submission)}-driver`;

const MANAGED = { "app.kubernetes.io/managed-by": "recipe" };
/** Istio's proxy would keep a pod alive after its run, and stand between the ranks. */
const WITHOUT_MESH = { "sidecar.istio.io/inject": "false" };
const DISRUPTED = { action: "Ignore", onPodConditions: [{ type: "DisruptionTarget", status: "True" }] };

function job(name: string, labels: Record<string, string>, spec: Manifest, pod: Manifest): JobManifest {
  const all = { ...MANAGED, ...labels, [LABELS.job]: name };
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name, labels: all },
    spec: { ...spec, template: { metadata: { labels: { ...all, ...WITHOUT_MESH } }, spec: pod } },
  };
}

export function runJob(cluster: KubernetesCluster, run: RunJob): JobManifest {
  const { name, submission, nodes, command, resources, isHeld } = run;
  const secrets = run.hasSecrets && { envFrom: [{ secretRef: { name: sharedName(submission) } }] };
  const pod = podSpec(
    cluster,
    { command, resources, ...secrets },
    {
      subdomain: sharedName(submission),
      terminationGracePeriodSeconds: Math.ceil(run.graceSeconds) + RECORDING_SECONDS,
    },
  );
  const asksForAnother = {
    action: "Ignore",
    onExitCodes: { containerName: MAIN, operator: "In", values: REPLACED_ON },
  };
  const spec = {
    ...((isHeld || cluster.queue) && { suspend: true }),
    completionMode: "Indexed",
    completions: nodes,
    parallelism: nodes,
    // The supervisor decides about restarts, so any other failure ends the Job and its remaining pods.
    backoffLimit: 0,
    podFailurePolicy: { rules: [DISRUPTED, asksForAnother] },
    ttlSecondsAfterFinished: TTL_SECONDS,
  };
  const manifest = job(name, { [LABELS.submission]: submission }, spec, pod);
  if (isHeld) manifest.metadata.labels[LABELS.held] = "true";
  else if (cluster.queue) manifest.metadata.labels[LABELS.kueue] = cluster.queue;
  return manifest;
}

export function driverJob(cluster: KubernetesCluster, submission: string, command: string[]): JobManifest {
  const spec = { backoffLimit: DRIVER_TRIES, podFailurePolicy: { rules: [DISRUPTED] }, ttlSecondsAfterFinished: 0 };
  const pod = helperPodSpec(cluster, command, cluster.service_account);
  return job(driverName(submission), { [LABELS.submission]: submission }, spec, pod);
}

export function accessJob(name: string, pod: Manifest): JobManifest {
  // The deadline removes a pod that never starts, should the command that made it be killed.
  return job(name, {}, { backoffLimit: 0, activeDeadlineSeconds: 12 * 3600, ttlSecondsAfterFinished: 30 }, pod);
}

/** Writes the objects as YAML 1.1, which is the version that `kubectl apply` reads. */
export function manifestsText(objects: readonly Manifest[]): string {
  const options = { aliasDuplicateObjects: false, lineWidth: 0, version: "1.1" } as const;
  return objects
    .map((object) => stringify(object, options))
    .join("---\n")
    .trimEnd();
}

/** The Jobs of a submission. Kubernetes removes what they own once the last of them is gone. */
export type Owners = readonly { name: string; uid: string }[];

function ownedMetadata(submission: string, owners: Owners): Manifest {
  const ownerReferences = owners.map((owner) => ({ apiVersion: "batch/v1", kind: "Job", ...owner }));
  const labels = { ...MANAGED, [LABELS.submission]: submission };
  return { name: sharedName(submission), labels, ...(owners.length > 0 && { ownerReferences }) };
}

/** Gives each pod the name JOB-INDEX.SERVICE. */
export function service(submission: string, owners: Owners = []): Manifest {
  const spec = { clusterIP: "None", publishNotReadyAddresses: true, selector: { [LABELS.submission]: submission } };
  return { apiVersion: "v1", kind: "Service", metadata: ownedMetadata(submission, owners), spec };
}

export function secret(submission: string, values: Record<string, string>, owners: Owners = []): Manifest {
  const data = Object.entries(values).map(([name, value]) => [name, Buffer.from(value).toString("base64")]);
  const metadata = ownedMetadata(submission, owners);
  return { apiVersion: "v1", kind: "Secret", metadata, immutable: true, data: Object.fromEntries(data) };
}
