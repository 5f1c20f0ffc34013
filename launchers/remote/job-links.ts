import type { Cluster } from "../../schemas/cluster.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";

/** The symbolic links to make in a job's working folder: each one's target on the cluster, by its relative path. */
export function jobLinks(_run: RunFolder, cluster: Cluster): Record<string, string> {
  return cluster.links;
}
