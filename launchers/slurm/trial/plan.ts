import { toSeconds } from "../../../schemas/duration.ts";
import type { Plan } from "../../../schemas/plan.ts";
import { UsageError } from "../../../src/base/errors.ts";
import { compile } from "../../../src/compile/compile.ts";
import { defineRecipe } from "../../../src/recipe/recipe.ts";
import type { LoginNode } from "../../remote/login-node.ts";
import { gpusInGres, gpusPerNode } from "../gpu-request.ts";
import { passedThrough } from "../options.ts";

/** The trial needs about a minute of this. The rest is for a file system on which importing PyTorch is slow. */
const TIME_LIMIT = "5m";
/** So long a grace makes Slurm send its own warning within the job's first minute. */
const GRACE_SECONDS = 250;
/** Slurm looks at its jobs' limits every 30 s. */
const WARNING_MARGIN_SECONDS = 40;
const MOST_NODES = 2;
const MOST_GPUS = 2;

/** The plan of the trial: two nodes if the partition has them, with two of their GPUs if they have any. */
export async function trialPlan(login: LoginNode, overrides: readonly string[]): Promise<Plan> {
  const compileWith = (launcher: object, config = {}): Plan => {
    const task = { kind: "python_function", target: "recipe_worker.trial.main", instantiate: false } as const;
    const recipe = defineRecipe({ task, config, launcher: { time: TIME_LIMIT, grace: GRACE_SECONDS, ...launcher } });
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
    `unset "\${!SINFO_@}"; send_result nodes timeout 60 sinfo --noheader --all --Node --format='%P|%N|%s|%G'`,
  ]);
  const { nodes, gpus } = largestTrial(`${rows?.data}`, partition === undefined ? undefined : String(partition));
  const namesGpus = gpusPerNode({ ...sbatch, nodes, "ntasks-per-node": 1 }) > 0;
  const untilWarning = Math.max(0, toSeconds(wished.time ?? TIME_LIMIT) - toSeconds(wished.grace ?? GRACE_SECONDS));
  return compileWith(
    { nodes, ...(gpus > 0 && !namesGpus && { gpus_per_node: gpus }) },
    { peer_seconds: 45, collective_seconds: 150, warning_seconds: untilWarning + WARNING_MARGIN_SECONDS },
  );
}

/** Reads sinfo's rows of `PARTITION|NODE|JOB_SIZE|GRES`. A star marks the default partition. */
export function largestTrial(rows: string, partitions: string | undefined): { nodes: number; gpus: number } {
  const found = rows.split("\n").flatMap((row) => {
    const [name = "", node, size = "", gres = ""] = row.split("|");
    const isWanted = partitions ? partitions.split(",").includes(name.replace(/\*$/, "")) : name.endsWith("*");
    const gpus = gpusInGres(gres);
    return isWanted && node ? [{ node, gpus, most: Number(size.split("-").at(-1)) || MOST_NODES }] : [];
  });
  const gpusByNode = new Map(found.map(({ node, gpus }) => [node, gpus]));
  const nodes = Math.max(1, Math.min(MOST_NODES, gpusByNode.size, Math.max(...found.map(({ most }) => most))));
  const richestFirst = [...gpusByNode.values()].sort((a, b) => b - a);
  return { nodes, gpus: Math.min(MOST_GPUS, richestFirst[nodes - 1] ?? 0) };
}
