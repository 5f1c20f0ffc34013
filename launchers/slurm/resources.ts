import type { Cluster } from "../../schemas/cluster.ts";
import { toSeconds } from "../../schemas/duration.ts";
import {
  DEFAULT_GRACE_SECONDS,
  DEFAULT_MAX_REQUEUES,
  type LauncherSettings,
  ranksPerNode,
} from "../../schemas/launcher.ts";
import { UsageError } from "../../src/base/errors.ts";
import { fillLate } from "../../src/plan/late-values.ts";
import { throughLinks } from "../remote/needs.ts";
import { gpusSharedByRanks, withPlannedGpus } from "./gpu-request.ts";
import { type Options, passedThrough, slurmSeconds, slurmTime } from "./options.ts";

const MAX_SIGNAL_SECONDS = 65_535;

/** All that a job takes from the plan's launcher and from the cluster. Runs for which it is equal can share an array. */
export interface Resources {
  nodes: number;
  ranksPerNode: number;
  mode: LauncherSettings["mode"];
  sbatch: Options;
  srun: Options;
  /** The plan's own lines, which follow the cluster's. */
  setup?: string[] | undefined;
  python: string;
  container: LauncherSettings["container"];
  signal: NonNullable<LauncherSettings["signal"]>;
  /** Nobody asked for a warning, so it must not kill a program that has no handler for it. */
  signalIsDefault: boolean;
  maxRequeues: number;
  maxRestarts: number;
  /** How long workers get to stop when they are asked to, as against when the time limit warns them. */
  graceSeconds: number;
  warnings: string[];
}

export function resourcesOf(planned: LauncherSettings, cluster: Cluster): Resources {
  const { env, requires, ...scheduling } = planned;
  const own = fillStrings(scheduling, "launcher", cluster) as typeof scheduling;
  const { nodes, mode } = own;
  const chosen = <Key extends keyof Cluster & keyof typeof own>(key: Key) => own[key] ?? cluster[key];
  const requested = { ...withPlannedGpus(sbatchOptions(cluster), own.gpus_per_node), ...sbatchOptions(own) };
  if (requested.requeue === false) requested["no-requeue"] = true;

  const limit = slurmSeconds(String(requested.time)) || Number.POSITIVE_INFINITY;
  const usualGrace = Math.min(DEFAULT_GRACE_SECONDS, limit / 4);
  const wantedGrace = toSeconds(chosen("grace") ?? usualGrace);
  const grace = wantedGrace < limit ? wantedGrace : usualGrace;
  const graceWarning = `warning: a grace of ${wantedGrace} s would fill the whole time limit of ${limit} s, so the workers are warned ${grace} s before its end. Lower launcher.grace, or raise launcher.time.`;
  const signal = chosen("signal") ?? "USR1";
  const tasksPerNode = mode === "rank" ? ranksPerNode(planned) : 1;
  return {
    nodes,
    ranksPerNode: ranksPerNode(planned),
    mode,
    sbatch: {
      nodes,
      "ntasks-per-node": tasksPerNode,
      "gpus-per-node": own.gpus_per_node || undefined,
      signal: `B:${signal}@${Math.min(Math.ceil(grace), MAX_SIGNAL_SECONDS)}`,
      requeue: !requested["no-requeue"],
      "open-mode": "append",
      export: "ALL",
      ...requested,
    },
    srun: {
      ...(mode === "head" ? { nodes: 1, ntasks: 1, overlap: true } : { ntasks: nodes * tasksPerNode }),
      // Since Slurm 22.05, srun does not inherit this.
      "cpus-per-task": requested["cpus-per-task"],
      "gpus-per-node": gpusSharedByRanks({ ...requested, "ntasks-per-node": tasksPerNode }),
      "kill-on-bad-exit": 1,
      wait: 0,
      export: "ALL",
      ...passedThrough("srun", cluster.srun),
      ...passedThrough("srun", own.srun),
    },
    setup: own.setup,
    python: pythonOn(cluster, chosen("python") ?? "python3"),
    container: chosen("container"),
    signal,
    signalIsDefault: chosen("signal") === undefined,
    maxRequeues: chosen("max_requeues") ?? DEFAULT_MAX_REQUEUES,
    maxRestarts: own.max_restarts,
    graceSeconds: toSeconds(chosen("grace") ?? DEFAULT_GRACE_SECONDS),
    warnings: [...settingWarnings(cluster), ...(grace === wantedGrace ? [] : [graceWarning])],
  };
}

/** About settings that work, but probably not as they were meant. */
export function settingWarnings({ dir }: Cluster): string[] {
  const variable = /\$(\w+|\{.*?\})/.exec(dir)?.[0];
  if (!variable) return [];
  return [
    `warning: variables are not expanded in the cluster's dir, so ${dir} has ${variable} itself in its name. Write the path out in recipe.yaml.`,
  ];
}

/** The pre-flight has no working folder to look in, so a relative path is taken through the links. */
function pythonOn(cluster: Cluster, python: string): string {
  if (!python.includes("/") || /^~?\//.test(python)) return python;
  const linked = throughLinks(cluster, python);
  if (linked) return linked;
  throw new UsageError(
    `On a cluster, python must be a name on PATH, an absolute path or under a link, and it is ${python}.`,
  );
}

function sbatchOptions(from: Omit<Cluster, "ssh" | "dir" | "setup" | "vars" | "links">): Options {
  const { partition, account, qos, constraint, mem } = from;
  const time = from.time && slurmTime(toSeconds(from.time));
  const named = Object.entries({ time, partition, account, qos, constraint, "cpus-per-task": from.cpus_per_task, mem });
  const set = named.filter(([, value]) => value !== undefined);
  return { ...Object.fromEntries(set), ...passedThrough("sbatch", from.sbatch) };
}

/** These settings are needed to submit, so their late values are filled here and not in the job. */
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
