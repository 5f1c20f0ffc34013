// What a job takes from the plan's launcher and from the cluster's settings, whatever the kind of cluster.
import type { Cluster } from "../../schemas/cluster.ts";
import type { LauncherSettings } from "../../schemas/launcher.ts";
import type { Plan } from "../../schemas/plan.ts";
import { UsageError } from "../../src/base/errors.ts";
import { fillLate } from "../../src/plan/late-values.ts";
import type { Launch } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import type { LoginNode } from "./login-node.ts";
import { throughLinks } from "./needs.ts";
import { inCluster, runPath } from "./paths.ts";

export type SubmittedSettings = Omit<LauncherSettings, "env" | "requires">;

/** The settings that are needed to submit. Their late values are filled here, and not in the job. */
export function submittedSettings({ env, requires, ...others }: LauncherSettings, cluster: Cluster): SubmittedSettings {
  return fillStrings(others, "launcher", cluster) as SubmittedSettings;
}

export function containerOf(own: Pick<LauncherSettings, "container">, cluster: Cluster): LauncherSettings["container"] {
  return own.container ?? ("container" in cluster ? cluster.container : undefined);
}

/** The pre-flight has no working folder to look in, so a relative path is taken through the links. */
export function pythonOn(cluster: Cluster, own: SubmittedSettings): string {
  const python = own.python ?? cluster.python ?? "python3";
  if (!python.includes("/") || /^~?\//.test(python)) return python;
  const linked = throughLinks(cluster, python);
  if (linked) return linked;
  throw new UsageError(
    `On a cluster, python must be a name on PATH, an absolute path or under a link, and it is ${python}.`,
  );
}

/** A scheduler hands out whole GPUs. */
export function refuseGpuShare({ launcher }: Plan, place: string): void {
  if (launcher.gpu_share === undefined) return;
  throw new UsageError(
    `launcher.gpu_share works on this machine and on an SSH box, and ${place} hands out whole GPUs. Remove it with the override '~launcher.gpu_share', and set launcher.gpus_per_node.`,
  );
}

export function refuseContainer({ launcher }: Plan, place: string): void {
  if (!launcher.container) return;
  throw new UsageError(
    `launcher.container works only on Slurm, and ${place} would run the workers outside it. Remove it with the override '~launcher.container'.`,
  );
}

const SLURM_KEYS = ["time", "partition", "account", "qos", "constraint", "sbatch", "srun", "signal"] as const;

/** One recipe may serve several kinds of cluster, so its Slurm settings get only a notice on the other kinds. */
export function noteUnusedKeys(
  { name, dialog }: LoginNode,
  launches: readonly Launch[],
  more: readonly (keyof LauncherSettings)[] = [],
): void {
  const set = [...SLURM_KEYS, ...more].filter((key) => launches.some(({ plan }) => plan.launcher[key] !== undefined));
  const keys = set.map((key) => `launcher.${key}`).join(", ");
  if (keys) dialog.notice(`note: ${keys} ${set.length > 1 ? "have" : "has"} no effect on ${name}.`);
}

/** A run can wait only for runs whose folders it can see. */
export function checkParentsOn({ name, cluster }: LoginNode, parents: readonly RunFolder[] = []): void {
  const foreign = parents.find(
    ({ record }) => record.launcher.place !== name || record.launcher.dir !== inCluster(cluster, runPath(record)),
  );
  if (!foreign) return;
  throw new UsageError(
    `${foreign.id} is not a job on ${name}, so a job there cannot wait for it. Launch once it has ended.`,
  );
}

/** Warns about settings that work, but probably not as they were meant. */
export function settingWarnings({ dir }: Cluster): string[] {
  const variable = /\$(\w+|\{.*?\})/.exec(dir)?.[0];
  if (!variable) return [];
  return [
    `warning: variables are not expanded in the cluster's dir, so ${dir} has ${variable} itself in its name. Write the path out in recipe.yaml.`,
  ];
}

function fillStrings(value: unknown, path: string, cluster: Cluster): unknown {
  if (typeof value === "string") {
    if (/(?<!\\)\$\{secret:/.test(value)) {
      throw new UsageError(`${path} cannot be a secret, because it goes into the job's script.`);
    }
    return value.includes("${") ? fillLate(value, { env: process.env, clusterVars: cluster.vars }) : value;
  }
  if (Array.isArray(value)) return value.map((item) => fillStrings(item, path, cluster));
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, fillStrings(item, `${path}.${key}`, cluster)]);
  return Object.fromEntries(entries);
}
