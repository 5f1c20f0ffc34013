import type { Plan } from "../../schemas/plan.ts";
import { UsageError } from "../base/errors.ts";
import type { Workspace } from "../project/settings.ts";

/** Refuses a launch that would pass over what a Hydra tree says of where and how often to run. */
export function checkHydraPlacement({ settings }: Workspace, plans: readonly Plan[], place: string | undefined): void {
  for (const { recipe, task } of plans) {
    const hydra = task?.kind === "hydra" ? task.hydra : undefined;
    if (hydra?.multirun && Object.keys(hydra.multirun).length > 0) {
      throw new UsageError(
        `${recipe} sweeps, since its hydra.mode is MULTIRUN, and this is a single run. Launch it as a sweep, or add the override hydra.mode=RUN.`,
      );
    }
    if (hydra?.launcher?.name !== "submitit_slurm" || place !== undefined) continue;
    const names = Object.keys(settings.clusters);
    const submit =
      names.length > 0
        ? `Add --on ${names.join(" or --on ")}`
        : "Describe the cluster under `clusters:` in recipe.yaml and add --on CLUSTER";
    throw new UsageError(
      `${recipe} chooses hydra/launcher=submitit_slurm, so it is meant for a cluster. ${submit} to submit it, or add hydra/launcher=basic to run it here.`,
    );
  }
}

/** How many points of a sweep the tree lets a cluster run at once, if that is fewer than there are. */
export function hydraParallelism(plans: readonly Plan[]): number | undefined {
  const task = plans[0]?.task;
  const hydra = task?.kind === "hydra" ? task.hydra : undefined;
  const limits = [hydra?.launcher?.settings.array_parallelism, hydra?.max_batch_size];
  const limit = Math.min(...limits.filter((count) => typeof count === "number"));
  return limit < plans.length ? limit : undefined;
}
