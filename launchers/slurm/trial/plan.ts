import type { Plan } from "../../../schemas/plan.ts";
import { UsageError } from "../../../src/base/errors.ts";
import { compile } from "../../../src/compile/compile.ts";
import { defineRecipe } from "../../../src/recipe/recipe.ts";
import { gpusInGres, gpusPerNode } from "../gpu-request.ts";
import type { SlurmLogin } from "../login.ts";
import { passedThrough, slurmSeconds, slurmTime } from "../options.ts";
import { resourcesOf } from "../resources.ts";

/** The trial needs about a minute. The rest of this limit is for file systems on which importing PyTorch is slow. */
const LIMIT_SECONDS = 300;
/** The grace is the rest of the time limit, so that Slurm sends its own warning within the job's first minute. */
const UNTIL_WARNING_SECONDS = 50;
/** Slurm looks at its jobs' limits every 30 s. */
const WARNING_MARGIN_SECONDS = 40;
const MOST_NODES = 2;
const MOST_GPUS = 2;

/** The plan of the trial: two nodes if the partition has them, with two of their GPUs if they have any. */
export async function trialPlan(login: SlurmLogin, overrides: readonly string[]): Promise<Plan> {
  const compileWith = (launcher: object, config = {}): Plan => {
    const task = { kind: "python_function", target: "recipe_worker.trial.main", instantiate: false } as const;
    const recipe = defineRecipe({
      task,
      config,
      launcher: { time: slurmTime(LIMIT_SECONDS), grace: UNTIL_WARNING_SECONDS, ...launcher },
    });
    return compile(recipe, overrides, { name: "doctor" });
  };
  const { config, launcher: wished } = compileWith({});
  if (Object.keys(config).length > 0)
    throw new UsageError("-o sets only launcher keys here, such as launcher.partition=gpu.");
  if (wished.mode !== "rank")
    throw new UsageError("The trial starts a process for each rank, so launcher.mode cannot be set.");

  const { cluster } = login;
  const sbatch = { ...passedThrough("sbatch", cluster.sbatch), ...passedThrough("sbatch", wished.sbatch) };
  const partition = sbatch.partition ?? wished.partition ?? cluster.partition;
  const [rows] = await login.ask("look at the partitions", [
    `unset "\${!SINFO_@}"; send_result nodes timeout 60 sinfo --noheader --all --Node --format='%P|%N|%s|%G|%l'`,
  ]);
  const partitions = partition === undefined ? undefined : String(partition);
  const { nodes, gpus } = largestTrial(`${rows?.data}`, partitions);
  const namesGpus = gpusPerNode({ ...sbatch, nodes, "ntasks-per-node": 1 }) > 0;
  // Overrides can change both times, so they are read back from the request that Slurm would get.
  const timesWith = (launcher: object): { limit: number; lead: number } => {
    const { time, signal } = resourcesOf(compileWith(launcher).launcher, cluster).sbatch;
    return { limit: slurmSeconds(String(time)) || LIMIT_SECONDS, lead: Number(String(signal).split("@")[1]) };
  };
  const time = slurmTime(longestTrial(`${rows?.data}`, partitions));
  const { limit } = timesWith({ time });
  const grace = Math.max(limit - UNTIL_WARNING_SECONDS, limit / 2);
  const untilWarning = Math.max(0, limit - timesWith({ time, grace }).lead);
  return compileWith(
    { nodes, time, grace, ...(gpus > 0 && !namesGpus && { gpus_per_node: gpus }) },
    { peer_seconds: 45, collective_seconds: 150, warning_seconds: untilWarning + WARNING_MARGIN_SECONDS },
  );
}

/** Reads sinfo's rows of `PARTITION|NODE|JOB_SIZE|GRES|TIME_LIMIT`. A star marks the default partition. */
function rowsOf(text: string, partitions: string | undefined): string[][] {
  const isWanted = ([name = ""]: string[]): boolean =>
    partitions ? partitions.split(",").includes(name.replace(/\*$/, "")) : name.endsWith("*");
  return text
    .split("\n")
    .map((row) => row.split("|"))
    .filter(isWanted);
}

function longestTrial(rows: string, partitions: string | undefined): number {
  const limits = rowsOf(rows, partitions).map(([, , , , limit = ""]) => slurmSeconds(limit) || LIMIT_SECONDS);
  return Math.min(LIMIT_SECONDS, ...limits);
}

export function largestTrial(rows: string, partitions: string | undefined): { nodes: number; gpus: number } {
  const found = rowsOf(rows, partitions).flatMap(([, node, size = "", gres = ""]) => {
    const gpus = gpusInGres(gres);
    return node ? [{ node, gpus, most: Number(size.split("-").at(-1)) || MOST_NODES }] : [];
  });
  const gpusByNode = new Map(found.map(({ node, gpus }) => [node, gpus]));
  const nodes = Math.max(1, Math.min(MOST_NODES, gpusByNode.size, Math.max(...found.map(({ most }) => most))));
  const richestFirst = [...gpusByNode.values()].sort((a, b) => b - a);
  return { nodes, gpus: Math.min(MOST_GPUS, richestFirst[nodes - 1] ?? 0) };
}
