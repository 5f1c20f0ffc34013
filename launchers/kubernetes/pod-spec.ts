import type { KubernetesCluster } from "../../schemas/cluster.ts";
import { isRecord } from "../../src/config/values.ts";
import { MAIN } from "./objects.ts";

export type Manifest = Record<string, unknown>;
export type Resources = Partial<Record<"requests" | "limits", Record<string, string | number>>>;

/** A quota on CPUs or memory refuses a pod that states none. `recipe setup --on` needs this much memory. */
const HELPER_RESOURCES: Resources = { requests: { cpu: "50m", memory: "128Mi" }, limits: { cpu: 1, memory: "2Gi" } };

/**
 * The spec of a pod that mounts the claim. The user's `pod` overrides our defaults, but not the fields that we need.
 */
export function podSpec(cluster: KubernetesCluster, main: Manifest, own: Manifest = {}): Manifest {
  const defaults = {
    automountServiceAccountToken: false,
    // Each Service of the namespace would otherwise add variables, such as RECIPE_..._PORT.
    enableServiceLinks: false,
    containers: [
      {
        name: MAIN,
        terminationMessagePolicy: "FallbackToLogsOnError",
        // The usual 64 MB are too few for data loaders and NCCL.
        volumeMounts: [{ name: "recipe-shm", mountPath: "/dev/shm" }],
      },
    ],
    volumes: [{ name: "recipe-shm", emptyDir: { medium: "Memory" } }],
  };
  const required = {
    ...own,
    restartPolicy: "Never",
    containers: [
      { name: MAIN, image: cluster.image, ...main, volumeMounts: [{ name: "recipe-claim", mountPath: cluster.dir }] },
    ],
    volumes: [{ name: "recipe-claim", persistentVolumeClaim: { claimName: cluster.claim } }],
  };
  return merge(merge(defaults, cluster.pod), required) as Manifest;
}

/** The spec of an access pod or a driver, which does not use the resources that the user set for runs. */
export function helperPodSpec(cluster: KubernetesCluster, command: string[], serviceAccountName?: string): Manifest {
  const account = serviceAccountName && { serviceAccountName, automountServiceAccountToken: true };
  const { resourceClaims, ...spec } = podSpec(cluster, { command }, { terminationGracePeriodSeconds: 5, ...account });
  return { ...spec, containers: [{ ...mainContainer(spec), resources: HELPER_RESOURCES }] };
}

export function mainContainer(spec: Manifest): Manifest & { resources?: Resources } {
  return (spec.containers as Manifest[])[0] as Manifest;
}

/** The field by which Kubernetes itself tells the items of each list apart. */
const MERGED_BY: Record<string, string> = {
  containers: "name",
  volumes: "name",
  volumeMounts: "mountPath",
  envFrom: "",
};

function merge(under: unknown, over: unknown, key = ""): unknown {
  const field = MERGED_BY[key];
  if (Array.isArray(under) && Array.isArray(over) && field !== undefined) {
    // A container without a name is taken to be ours.
    const idOf = (item: Manifest): unknown => item?.[field] ?? (key === "containers" ? MAIN : item);
    const twinOf = (item: Manifest, among: Manifest[]) => among.find((other) => idOf(other) === idOf(item));
    return [
      ...under.map((item) => merge(item, twinOf(item, over) ?? item)),
      ...over.filter((item) => !twinOf(item, under)),
    ];
  }
  if (!isRecord(under) || !isRecord(over)) return over;
  const merged = Object.entries(over).map(([name, value]) => [name, merge(under[name], value, name)]);
  return { ...under, ...Object.fromEntries(merged) };
}
