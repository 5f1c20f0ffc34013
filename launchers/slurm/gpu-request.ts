import type { Options } from "./options.ts";

/** How many GPUs these options of sbatch give each node, however they ask for them. */
export function gpusPerNode(options: Options): number {
  return Math.max(
    countOf(options["gpus-per-node"]),
    gpusInGres(String(options.gres)),
    countOf(options["gpus-per-task"]) * Number(options["ntasks-per-node"]),
    Math.ceil(countOf(options.gpus) / Number(options.nodes)),
  );
}

/** Reads `gpu`, `gpu:2`, `gpu:a100:2,nvme:1` and sinfo's `gpu:4(S:0-1)`. */
export function gpusInGres(gres: string): number {
  const entries = gres.replace(/\(.*?\)/g, "").split(",");
  const gpus = entries.filter((entry) => /^(gres[:/])?gpu(:|$)/.test(entry));
  return gpus.reduce((sum, entry) => sum + Number(/:(\d+)$/.exec(entry)?.[1] ?? 1), 0);
}

/** Reads `2`, `a100:2` and `a100:2,v100:1`. */
function countOf(value: Options[string]): number {
  const entries = String(value).split(",");
  return entries.reduce((sum, entry) => sum + Number(/(?:^|:)(\d+)$/.exec(entry)?.[1] ?? 0), 0);
}

/**
 * `--gpus-per-task` would hide each rank's GPU from its neighbours, so LOCAL_RANK would name no device, and NCCL could
 * not use the links between them. The job is allocated as it was asked for, and srun asks for the same GPUs by node.
 */
export function gpusSharedByRanks(sbatch: Options): string | undefined {
  const [perTask, tasks] = [sbatch["gpus-per-task"], Number(sbatch["ntasks-per-node"])];
  if (!perTask || tasks < 2) return undefined;
  return String(perTask).replace(/(?<=^|[:,])\d+(?=,|$)/g, (count) => String(Number(count) * tasks));
}

/** What sbatch leaves in a job's environment to make srun bind GPUs to tasks. */
export const PER_TASK_VARIABLES = ["SLURM_GPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_TRES_BIND"];

/**
 * srun fails if `gres` and `gpus-per-node` disagree. So the plan's count replaces that of a cluster's `gres`, which keeps
 * its type of GPU and its other resources.
 */
export function withPlannedGpus(cluster: Options, count: number | undefined): Options {
  const entries = String(cluster.gres).split(",");
  const [gpu, ...others] = entries.filter((entry) => gpusInGres(entry) > 0);
  if (!count || !gpu || others.length > 0 || gpusInGres(gpu) === count || cluster["gpus-per-node"]) return cluster;
  const type = /gpu:(?!\d+$)([^:]+)/.exec(gpu)?.[1];
  const gres = entries.filter((entry) => entry !== gpu).join();
  return { ...cluster, gres: gres || undefined, "gpus-per-node": type ? `${type}:${count}` : count };
}
