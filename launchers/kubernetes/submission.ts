import { randomUUID } from "node:crypto";
import * as z from "zod";
import type { KubernetesCluster } from "../../schemas/cluster.ts";
import { toSeconds } from "../../schemas/duration.ts";
import { DEFAULT_GRACE_SECONDS, DEFAULT_MAX_REQUEUES, ranksPerNode } from "../../schemas/launcher.ts";
import { UsageError } from "../../src/base/errors.ts";
import { launchSecrets } from "../../src/runs/audience.ts";
import { type Launch, type LaunchOptions, parentsOf } from "../../src/runs/launcher.ts";
import { RunFolder } from "../../src/runs/store/folder.ts";
import { baseJobSchema, jobReader, submissionName } from "../remote/handle.ts";
import { jobLinks } from "../remote/job-links.ts";
import type { LoginNode } from "../remote/login-node.ts";
import { inCluster, runPath } from "../remote/paths.ts";
import { withKeptPython } from "../remote/python/environments.ts";
import {
  checkParentsOn,
  pythonOn,
  refuseContainer,
  refuseGpuShare,
  type SubmittedSettings,
  submittedSettings,
} from "../remote/settings.ts";
import { codePath } from "../remote/stored.ts";
import { codeHashOf } from "../remote/submit.ts";
import type { DrivenRun, DriverSettings } from "./driver/driver.ts";
import { driverJob, type JobManifest, runJob, sharedName } from "./manifests.ts";
import type { PodSettings } from "./pod/settings.ts";
import type { Resources } from "./pod-spec.ts";
import { driverScript, podScript } from "./scripts.ts";

export type KubernetesLogin = LoginNode<KubernetesCluster>;

const jobSchema = baseJobSchema.extend({
  name: z
    .string()
    .regex(/^[a-z\d][a-z\d-]*$/)
    .describe("The Job's name."),
  submitted: z.boolean().optional().describe("Set once all the submission's objects have been made."),
});
/** A run's latest Job, as `run.json` records it under `launcher.job`. */
export type JobRecord = z.infer<typeof jobSchema>;
export const jobOf = jobReader(jobSchema);

/** What one launch asks of Kubernetes: a Job for each run, one Service, and perhaps a Secret and a driver. */
export interface Submission {
  name: string;
  entries: { launch: Launch; job: JobRecord; manifest: JobManifest }[];
  secrets: string[];
  /** Whether some runs have to wait for others, which requires the driver. */
  waits: boolean;
  driver: JobManifest | undefined;
  /** The files of its folder on the claim, by name. */
  files: [string, string][];
}

export function planSubmission(
  login: KubernetesLogin,
  launches: readonly Launch[],
  options: LaunchOptions,
  node: string,
): Submission {
  const { cluster } = login;
  const { maxParallel = launches.length } = options;
  const after = parentsOf(launches, options);
  checkParentsOn(login, after);
  const name = submissionName(launches);
  const inFolder = (file: string): string => inCluster(cluster, `jobs/${name}/${file}`);
  const secrets = launchSecrets(launches);
  const waits = after.length > 0 || maxParallel < launches.length;
  const placement_seconds = toSeconds(cluster.placement_timeout);
  const [files, parts, token] = [[] as Submission["files"], new Map<string, number>(), randomUUID()];

  const entries = launches.map((launch) => {
    const { run, plan, attempt } = launch;
    refuseContainer(plan, login.name);
    refuseGpuShare(plan, login.name);
    const own = submittedSettings(plan.launcher, cluster);
    const [setup, codeHash] = [[...cluster.setup, ...(own.setup ?? [])], codeHashOf(launch, options)];
    const settings: PodSettings = {
      ...{ submission: name, service: sharedName(name), token, placement_seconds, vars: cluster.vars },
      code: codePath(codeHash),
      links: jobLinks(run, cluster),
      python: pythonOn(withKeptPython(launch, cluster), own),
      cpus: cpusOf(own, cluster),
      grace_seconds: toSeconds(own.grace ?? cluster.grace ?? DEFAULT_GRACE_SECONDS),
      max_requeues: own.max_requeues ?? cluster.max_requeues ?? DEFAULT_MAX_REQUEUES,
    };
    // Runs with the same settings and setup lines share their files.
    const key = JSON.stringify([settings, setup]);
    const part = parts.get(key) ?? parts.size;
    if (!parts.has(key)) {
      const script = podScript({ ...cluster, setup }, { node, codeHash, settingsFile: inFolder(`${part}.json`) });
      files.push([`${part}.json`, JSON.stringify(settings, null, 2)], [`${part}.sh`, script]);
    }
    parts.set(key, part);
    const job = { attempt, submission: name, name: jobName(launch) };
    const manifest = runJob(cluster, {
      ...job,
      nodes: own.nodes,
      command: ["bash", inFolder(`${part}.sh`), runPath(run.record), job.name],
      resources: resourcesOf(own, cluster),
      graceSeconds: settings.grace_seconds,
      hasSecrets: secrets.length > 0,
      // A pod whose Secret never came would keep its GPUs, and the Secret can be made only after the Job that owns it.
      isHeld: waits || secrets.length > 0,
    });
    return { launch, job, manifest };
  });

  const hasDriver = waits || cluster.service_account !== undefined;
  if (hasDriver) {
    const settings: DriverSettings = {
      ...{ releases: waits, max_parallel: maxParallel, queue: cluster.queue, placement_seconds },
      runs: entries.map(({ launch, job }) => driven(launch.run, job)),
      // In a pipeline's pre-flight, the stages before this one have yet to be made.
      parents: after.filter(({ dir }) => RunFolder.isAt(dir)).map((parent) => driven(parent, jobOf(parent))),
    };
    files.push(
      ["driver.json", JSON.stringify(settings)],
      ["driver.sh", driverScript(cluster, node, inFolder("driver"))],
    );
  }
  const driver = hasDriver ? driverJob(cluster, name, ["bash", inFolder("driver.sh")]) : undefined;
  return { name, entries, secrets, waits, driver, files };
}

function driven({ id, record }: RunFolder, job: JobRecord | undefined): DrivenRun {
  if (!job) throw new UsageError(`${id} is still being submitted. Try again in a moment.`);
  return { job: job.name, submission: job.submission, path: runPath(record) };
}

/** With a pod's index added, it must fit the 63 characters of a host's name. */
function jobName({ run, attempt }: Launch): string {
  const words = `${run.record.recipe.slice(0, 16)}-${run.id}-${attempt}`.toLowerCase().match(/[a-z\d]+/g) ?? [];
  return words.join("-");
}

function cpusOf(own: SubmittedSettings, cluster: KubernetesCluster): number | undefined {
  const each = own.cpus_per_task ?? cluster.cpus_per_task;
  return each && each * (own.mode === "rank" ? ranksPerNode(own) : 1);
}

function resourcesOf(own: SubmittedSettings, cluster: KubernetesCluster): Resources {
  const all = {
    cpu: cpusOf(own, cluster),
    memory: memoryOf(own.mem ?? cluster.mem),
    "nvidia.com/gpu": own.gpus_per_node,
  };
  const limits = Object.fromEntries(Object.entries(all).flatMap(([name, amount]) => (amount ? [[name, amount]] : [])));
  return Object.keys(limits).length > 0 ? { requests: limits, limits: { ...limits } } : {};
}

/** `mem` is read as Slurm reads it: its units are powers of two, and a bare number is in megabytes. */
function memoryOf(mem: string | undefined): string | undefined {
  if (mem === undefined) return undefined;
  const [, amount, unit = "M"] = /^(\d+(?:\.\d+)?)(?:([KMGT])i?B?)?$/i.exec(mem) ?? [];
  if (amount === undefined) throw new UsageError(`mem is ${mem}. Write a size such as 64G.`);
  return Number(amount) > 0 ? `${amount}${unit.toUpperCase()}i` : undefined;
}
