import { basename } from "node:path";
import type { Cluster } from "../../schemas/cluster.ts";
import { digest } from "../../src/base/digest.ts";
import { sharedFolders } from "../../src/runs/code/working-folder.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { inCluster, plainName } from "./paths.ts";

/** The symbolic links to make in a job's working folder: each one's target on the cluster, by its relative path. */
export function jobLinks(run: RunFolder, cluster: Cluster): Record<string, string> {
  const links = { ...cluster.links };
  for (const folder of sharedFolders(run).toSorted()) {
    // One link cannot lie under another, and the cluster's own settings know better where a folder belongs.
    const overlaps = (name: string): boolean => `${folder}/`.startsWith(`${name}/`) || name.startsWith(`${folder}/`);
    if (!Object.keys(links).some(overlaps)) links[folder] = inCluster(cluster, `${sharedPath(run)}/${folder}`);
  }
  return links;
}

/** Two projects may use one cluster folder, and may have the same name. */
function sharedPath({ record }: RunFolder): string {
  return `shared/${plainName(basename(record.project))}-${digest(record.project).slice(0, 8)}`;
}
