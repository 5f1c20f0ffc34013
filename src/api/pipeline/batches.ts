import { UsageError } from "../../base/errors.ts";
import type { Launcher } from "../../runs/launcher.ts";

/** The stages in the groups in which a launcher takes them: all at once, or one after another, each waiting for its parents. */
export function batchesFor<Stage>(launcher: Launcher, stages: readonly Stage[], maxParallel?: number): Stage[][] {
  if (launcher.ordersLaunches) return stages.length > 0 ? [[...stages]] : [];
  if (maxParallel === undefined) return stages.map((stage) => [stage]);
  throw new UsageError("On this cluster the scheduler decides how many stages run at once. Leave out --max-parallel.");
}
