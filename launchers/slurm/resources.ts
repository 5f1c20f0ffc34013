import type { SlurmCluster } from "../../schemas/cluster.ts";
import { toSeconds } from "../../schemas/duration.ts";
import {
  DEFAULT_GRACE_SECONDS,
  DEFAULT_MAX_REQUEUES,
  type LauncherSettings,
  ranksPerNode,
} from "../../schemas/launcher.ts";
import { pythonOn, settingWarnings, submittedSettings } from "../remote/settings.ts";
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
  /** True if the user chose no `signal`. The warning must then not kill a program that has no handler for it. */
  signalIsDefault: boolean;
  maxRequeues: number;
  maxRestarts: number;
  /** How long workers get to stop on request. The warning before the time limit may allow a different time. */
  graceSeconds: number;
  warnings: string[];
}

export function resourcesOf(planned: LauncherSettings, cluster: SlurmCluster): Resources {
  const own = submittedSettings(planned, cluster);
  const { nodes, mode } = own;
  const chosen = <Key extends keyof SlurmCluster & keyof typeof own>(key: Key) => own[key] ?? cluster[key];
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
    python: pythonOn(cluster, own),
    container: chosen("container"),
    signal,
    signalIsDefault: chosen("signal") === undefined,
    maxRequeues: chosen("max_requeues") ?? DEFAULT_MAX_REQUEUES,
    maxRestarts: own.max_restarts,
    graceSeconds: toSeconds(chosen("grace") ?? DEFAULT_GRACE_SECONDS),
    warnings: [...settingWarnings(cluster), ...(grace === wantedGrace ? [] : [graceWarning])],
  };
}

function sbatchOptions(from: Omit<SlurmCluster, "ssh" | "dir" | "setup" | "vars" | "links">): Options {
  const { partition, account, qos, constraint, mem } = from;
  const time = from.time && slurmTime(toSeconds(from.time));
  const named = Object.entries({ time, partition, account, qos, constraint, "cpus-per-task": from.cpus_per_task, mem });
  const set = named.filter(([, value]) => value !== undefined);
  return { ...Object.fromEntries(set), ...passedThrough("sbatch", from.sbatch) };
}
