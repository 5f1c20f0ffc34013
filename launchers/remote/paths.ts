import type { Cluster } from "../../schemas/cluster.ts";
import type { RunRecord } from "../../schemas/run.ts";

export type RunName = Pick<RunRecord, "recipe" | "id">;

/** A run's folder, relative to the cluster's `dir`. It needs no quotes. */
export function runPath({ recipe, id }: RunName): string {
  return `runs/${plainName(recipe)}/${plainName(id)}`;
}

export function inCluster({ dir }: Cluster, path: string): string {
  return `${dir.replace(/\/+$/, "")}/${path}`;
}

export function plainName(text: string): string {
  return text.replace(/^\W|[^\w.-]/g, "_").slice(0, 64) || "_";
}
