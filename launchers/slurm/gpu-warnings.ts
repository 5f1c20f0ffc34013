import type { Answer } from "../remote/survey.ts";
import { gpusInGres, gpusPerNode } from "./gpu-request.ts";
import { partitionsOf, rewritesJobs, withDefaults } from "./limits.ts";
import type { Options } from "./options.ts";
import type { Resources } from "./resources.ts";
import type { Site } from "./site.ts";

/** One core, which is two of Slurm's CPUs where cores have two threads. */
const FEW_CPUS_PER_RANK = 2;
/** PyTorch with CUDA takes several GiB of host memory before it has loaded anything. */
const LITTLE_MEGABYTES_PER_GPU = 8000;
const AMPLE_CPUS_PER_GPU = 8;
const AMPLE_GIB_PER_GPU = 64;

/**
 * Warns if the site's defaults give a GPU job too few CPUs or too little memory. `trial` is the answer of `sbatch
 * --test-only`.
 */
export function gpuJobWarnings({ sbatch, srun, ranksPerNode, nodes }: Resources, trial: Answer, site: Site): string[] {
  const options = withDefaults(sbatch, site);
  const gpus = gpusPerNode(options);
  const [partition] = partitionsOf(options, trial, site);
  if (gpus === 0 || !partition) return [];
  const tasks = Number(options["ntasks-per-node"]);
  const jobDefaults = `${partition.JobDefaults},${site.config.JobDefaults}`;
  const perGpu = (name: string): number => Number(new RegExp(`${name}=(\\d+)`, "i").exec(jobDefaults)?.[1] ?? 0);
  const node = site.nodeGroups.find((group) => group.partition === partition.PartitionName && gpusInGres(group.gres));
  /** The job's share of a node's resource, if that is divided evenly between the node's GPUs. */
  const share = (whole = Number.POSITIVE_INFINITY): number => (whole * gpus) / (node ? gpusInGres(node.gres) : 1);

  const cpus = Math.max(
    Number(/ using (\d+) processors/.exec(trial.text)?.[1] ?? 0) / nodes,
    tasks * Number(options["cpus-per-task"] ?? 1),
    options["cpus-per-task"] ? 0 : gpus * Number(options["cpus-per-gpu"] ?? perGpu("DefCpuPerGPU")),
  );
  const isChosen = options["cpus-per-task"] ?? options["cpus-per-gpu"];
  // A CPU count that the user chose gets a warning only if it is less than one for each rank on the node.
  const hasFewCpus = isChosen ? cpus < ranksPerNode : cpus <= FEW_CPUS_PER_RANK * ranksPerNode;
  const betterCpus = Math.floor(Math.min(AMPLE_CPUS_PER_GPU * gpus, share(node?.cpus)) / tasks);

  const choosesMemory = ["mem", "mem-per-cpu", "mem-per-gpu"].some((name) => options[name] !== undefined);
  const megabytes = perGpu("DefMemPerGPU") * gpus || defaultMegabytes([partition, site.config], cpus);
  // Sites keep some of a node's memory for the system.
  const betterGib = Math.floor(Math.min(AMPLE_GIB_PER_GPU * gpus, (0.9 * share(node?.megabytes)) / 1024));

  const gets = `warning: on each node, this job ${rewritesJobs(site) ? "may get" : "gets"}`;
  return [
    hasFewCpus &&
      betterCpus * tasks > cpus &&
      `${gets} ${count(Math.round(cpus), "CPU")} for ${count(gpus, "GPU")}, which can leave a GPU waiting for its data. Add launcher.cpus_per_task=${betterCpus}`,
    !choosesMemory &&
      megabytes < LITTLE_MEGABYTES_PER_GPU * gpus &&
      betterGib * 1024 > megabytes &&
      `${gets} ${Math.round(megabytes)} MB of memory for ${count(gpus, "GPU")}, and is killed if it uses more. Add launcher.mem=${betterGib}G`,
    tasks > 1 &&
      bindingWarning({ ...options, "gpus-per-task": !sbatch["gpus-per-task"] && options["gpus-per-task"], ...srun }),
  ].filter((warning) => warning !== false);
}

/** The first of these that has a default decides. With none, a job may use all of a node's memory. */
function defaultMegabytes(levels: readonly Record<string, string>[], cpus: number): number {
  const amounts = levels.map(({ DefMemPerCPU, DefMemPerNode }) => Number(DefMemPerCPU) * cpus || Number(DefMemPerNode));
  return amounts.find((amount) => amount > 0) ?? Number.POSITIVE_INFINITY;
}

function bindingWarning(options: Options): string | false {
  const binds = (name: string): boolean => Boolean(options[name]) && !/none$/.test(String(options[name]));
  const option = ["gpu-bind", "tres-bind", "gpus-per-task"].find(binds);
  return (
    option !== undefined &&
    `warning: the option ${option} lets each rank see only its own GPU, so a program must use cuda:0 and not LOCAL_RANK. Leave it out to give the ranks what torchrun would.`
  );
}

const count = (number: number, noun: string): string => `${number} ${noun}${number === 1 ? "" : "s"}`;
