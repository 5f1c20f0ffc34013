import { EnvironmentError } from "../../src/base/errors.ts";
import type { Finding, Launch, LaunchOptions } from "../../src/runs/launcher.ts";
import { requireNode } from "../remote/node.ts";
import { checkCluster, checkLaunches, finding, type OwnChecks, refuseProblems } from "../remote/preflight.ts";
import { checkRequestedGpus } from "../remote/requested-gpus.ts";
import { type Answers, survey } from "../remote/survey.ts";
import { checkDriverRights, roleToAskFor } from "./driver-rights.ts";
import type { Kubectl } from "./kubectl.ts";
import { runJob } from "./manifests.ts";
import {
  checkClaimAndQuotas,
  checkDryRun,
  checkRights,
  type Request,
  type Whereabouts,
  whereabouts,
} from "./namespace-checks.ts";
import { type KubernetesLogin, planSubmission } from "./submission.ts";

/** What a submission needs to know about the cluster. */
export interface Facts extends Whereabouts {
  node: string;
  /** The Python of the environment that new runs get if they name none. */
  python?: string;
}

/** Throws if anything would keep these launches from running. With `skipPreflight`, it only gathers the facts. */
export async function preflight(
  login: KubernetesLogin,
  kubectl: Kubectl,
  launches: readonly Launch[],
  options: LaunchOptions,
): Promise<Facts> {
  const { name, cluster, dialog } = login;
  const submission = planSubmission(login, launches, options, "node");
  const jobs = submission.entries.map(({ manifest }) => manifest);
  const request = { ...submission, jobs, hasSecrets: submission.secrets.length > 0 };
  if (!options.skipPreflight)
    checkRequestedGpus(
      login,
      launches.map(({ plan }) => ({ plan, gpusPerNode: plan.launcher.gpus_per_node ?? 0 })),
    );
  // One command goes first by itself, so that a login plugin asks only once.
  const [{ context, namespace }, claim] = await Promise.all([
    whereabouts(kubectl, cluster),
    options.skipPreflight ? undefined : checkClaimAndQuotas(kubectl, cluster, request),
  ]);
  if (submission.waits && !cluster.service_account) {
    throw new EnvironmentError(
      `On ${name}, runs that wait for others (--after, --max-parallel, a pipeline's stages) are started by a small driver Job, which needs a service account. ${roleToAskFor(login, namespace)}`,
    );
  }
  refuseProblems(claim?.findings ?? []);
  for (const warning of claim?.warnings ?? []) dialog.notice(warning);

  // If Kubernetes would refuse the Job, its reason is clearer than the access pod's failure, so it comes first.
  const inPod = checkLaunches(login, launches, options, podChecks(login));
  const [ofServer] = await Promise.allSettled([
    options.skipPreflight ? [] : askServer(kubectl, { namespace }, request),
    inPod,
  ]);
  if (ofServer.status === "rejected") throw ofServer.reason;
  const lacksAccount = ofServer.value.some(({ message }) => /serviceaccount .* not found/.test(message));
  refuseProblems(
    ofServer.value.map((one) =>
      lacksAccount && !one.ok ? { ...one, message: `${one.message}\n${roleToAskFor(login, namespace)}` } : one,
    ),
  );
  const { found, python } = await inPod;
  const node = await requireNode(login, found.node);
  if (submission.waits && !options.skipPreflight) {
    refuseProblems([await checkDriverRights(login, kubectl, { node, namespace })]);
  }
  return { node, python, context, namespace };
}

/** The pre-flight of a one-pod Job with the cluster's own settings. */
export async function examine(login: KubernetesLogin, kubectl: Kubectl): Promise<Finding[]> {
  const { cluster } = login;
  const trial = { name: "recipe-doctor", submission: "doctor", nodes: 1, command: ["true"], graceSeconds: 1 };
  const jobs = [runJob(cluster, { ...trial, resources: {}, hasSecrets: false, isHeld: false })];
  const request = { name: trial.submission, jobs, hasSecrets: true };
  const where = await whereabouts(kubectl, cluster);
  const claim = await checkClaimAndQuotas(kubectl, cluster, request);
  if (claim.findings.some(({ name }) => name === "login")) return claim.findings;
  const findings = [
    finding("login", false, where.context ? `the context ${where.context}` : "kubectl's own settings"),
    ...claim.findings,
    ...claim.warnings.map((warning) => finding("limits", false, warning)),
    ...(await askServer(kubectl, where, request)),
  ];
  if (findings.some(({ ok }) => !ok)) return findings;

  const inPod = await checkCluster(login, podChecks(login));
  findings.push(...inPod.findings);
  if (!cluster.service_account) {
    return [...findings, finding("driver", false, "none: --after and --max-parallel need the setting service_account")];
  }
  if (findings.some(({ name, ok }) => !ok && name !== "python")) return findings;
  const node = await requireNode(login, inPod.found.node);
  return [...findings, await checkDriverRights(login, kubectl, { node, namespace: where.namespace })];
}

async function askServer(kubectl: Kubectl, where: Whereabouts, request: Request): Promise<Finding[]> {
  return (await Promise.all([checkRights(kubectl, where, request), checkDryRun(kubectl, request)])).flat();
}

/** The access pod has the same image and settings as the runs' pods, so it is checked in their place. */
function podChecks(login: KubernetesLogin): OwnChecks<Answers> {
  return {
    ask: (questions) => survey(login, questions),
    findings: () => [finding("image", false, `${login.cluster.image} starts`)],
  };
}
