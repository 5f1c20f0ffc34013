// The part of the pre-flight that asks Kubernetes itself: rights, the claim, quotas and a server-side dry run.
import type { KubernetesCluster } from "../../schemas/cluster.ts";
import type { Finding } from "../../src/runs/launcher.ts";
import { finding } from "../remote/preflight.ts";
import type { Kubectl } from "./kubectl.ts";
import { type JobManifest, service } from "./manifests.ts";
import { judgeQuotas, type Quota } from "./quotas.ts";
import { accessReviews, type Review, type Rule, refusedRights } from "./rights.ts";

/** The context and namespace that the settings and the kubeconfig currently select. */
export type Whereabouts = Pick<KubernetesCluster, "context" | "namespace">;

/** The objects that the launch is about to create. */
export interface Request {
  name: string;
  jobs: readonly JobManifest[];
  driver?: JobManifest | undefined;
  hasSecrets: boolean;
}

interface Claim {
  kind: "PersistentVolumeClaim";
  metadata: { name: string };
  spec: { accessModes?: string[] };
  status?: { phase?: string };
}

const USER_RULES: Rule[] = [
  { apiGroups: ["batch"], resources: ["jobs"], verbs: ["create", "get", "list", "patch", "delete"] },
  { apiGroups: [""], resources: ["pods"], verbs: ["get", "list", "delete"] },
  { apiGroups: [""], resources: ["pods/exec", "services"], verbs: ["create"] },
];
const SECRET_RULE: Rule = { apiGroups: [""], resources: ["secrets"], verbs: ["create"] };

/** Reads the kubeconfig without connecting. Inside a pod there may be none, and then neither value is known. */
export async function whereabouts(kubectl: Kubectl, cluster: KubernetesCluster): Promise<Whereabouts> {
  if (cluster.context && cluster.namespace) return cluster;
  const { ok, stdout } = await kubectl.attempt(["config", "view", "--minify", "--output=jsonpath={.contexts[0]}"]);
  if (!ok || !stdout) return cluster;
  const { name, context } = JSON.parse(stdout);
  return { context: name, namespace: cluster.namespace ?? context.namespace ?? "default" };
}

/** Checks the claim and the quotas. If the user may not read them, any problem shows only when the pods start. */
export async function checkClaimAndQuotas(
  kubectl: Kubectl,
  cluster: KubernetesCluster,
  { jobs, driver }: Request,
): Promise<{ findings: Finding[]; warnings: string[] }> {
  const words = ["get", "persistentvolumeclaims,resourcequotas", "--output=json"];
  const { ok, stdout, stderr } = await kubectl.attempt(words);
  if (!ok && !stderr.includes("Forbidden")) {
    return { findings: [finding("login", `kubectl cannot use ${kubectl.name}: ${stderr}`)], warnings: [] };
  }
  const items: (Claim | Quota)[] = stdout ? JSON.parse(stdout).items : [];
  const quotas = items.filter((item) => item.kind === "ResourceQuota");
  const { problems, warnings } = judgeQuotas(quotas, jobs, jobs.length + (driver ? 1 : 0));
  const ofQuotas = problems.map((problem) => finding("limits", problem));
  if (stderr.includes("persistentvolumeclaims is forbidden")) return { findings: ofQuotas, warnings };

  const claims = items.filter((item) => item.kind === "PersistentVolumeClaim");
  const claim = claims.find(({ metadata }) => metadata.name === cluster.claim);
  const modes = claim?.spec.accessModes ?? [];
  const has = `The claim ${cluster.claim} is ${modes.join(" and ")}`;
  const advice = "Use a claim that is ReadWriteMany.";
  let problem: string | undefined;
  if (!claim) {
    const others =
      claims.length > 0 ? `, or name one of: ${claims.map(({ metadata }) => metadata.name).join(", ")}` : "";
    problem = `${kubectl.name} has no claim called ${cluster.claim}. Check its namespace, or make a PersistentVolumeClaim that is ReadWriteMany${others}.`;
  } else if (claim.status?.phase === "Lost") {
    problem = `The claim ${cluster.claim} has lost its volume. Ask the cluster's administrator.`;
  } else if (!modes.includes("ReadWriteMany")) {
    const isOnePod = jobs.length === 1 && jobs[0]?.spec.parallelism === 1;
    if (!modes.includes("ReadWriteOnce") || !isOnePod)
      problem = `${has}, and pods on several nodes must write to it. ${advice}`;
    else
      warnings.push(
        `warning: ${has.replace("The", "the")}, so a run can be followed only if all pods land on one node. ${advice}`,
      );
  }
  return { findings: [finding("claim", problem, has), ...ofQuotas], warnings };
}

export async function checkRights(kubectl: Kubectl, { namespace }: Whereabouts, request: Request): Promise<Finding[]> {
  if (namespace === undefined) return [];
  const reviews = accessReviews([...USER_RULES, ...(request.hasSecrets ? [SECRET_RULE] : [])], namespace);
  const words = ["create", "--validate=false", '--output=jsonpath={@}{"\\n"}'];
  const answers = await kubectl.run("ask for your rights", words, reviews);
  const refused = refusedRights(answers.split("\n").map((line): Review => JSON.parse(line)));
  const problem = `In the namespace ${namespace} of ${kubectl.name}, you may not ${refused.join(", ")}. Ask for the role "edit" there.`;
  return [
    finding(
      "rights",
      refused.length > 0 && problem,
      `you have the rights that runs need in the namespace ${namespace}`,
    ),
  ];
}

/**
 * Kubernetes applies limit ranges and pod security only to pods, so each kind of Job also gets a dry run of its pod.
 */
export async function checkDryRun(kubectl: Kubectl, { name, jobs, driver }: Request): Promise<Finding[]> {
  const shapeOf = ({ spec }: JobManifest): string =>
    JSON.stringify([spec.parallelism, spec.template.spec], (key, value) => (key === "command" ? undefined : value));
  const distinct = [...new Map(jobs.map((job) => [shapeOf(job), job])).values(), ...(driver ? [driver] : [])];
  const pods = distinct.map(({ metadata, spec }) => ({
    apiVersion: "v1",
    kind: "Pod",
    metadata,
    spec: spec.template.spec,
  }));
  const { stderr } = await kubectl.attempt(["create", "--dry-run=server"], [...distinct, ...pods, service(name)]);
  // These refusals are ignored: users need no right to create pods, a full quota only delays pods, and missing rights
  // have a check of their own.
  const excused = /cannot create resource|pods "[^"]*" is forbidden: exceeded quota/;
  const refusals = stderr
    .split(/^(?=Error from server|error:|The \w+ ")/m)
    .filter((text) => !/^(Warning|$)/.test(text) && !excused.test(text));
  const [first] = refusals.map((text) =>
    text.trim().replace(/error when creating "STDIN": |; if you choose to ignore these errors.*/g, ""),
  );
  return [finding("dry run", first && `${kubectl.name} would refuse the Job: ${first}`, "the server accepts the Job")];
}
