import { type LauncherSettings, ranksPerNode } from "../../schemas/launcher.ts";
import type { RunRecord } from "../../schemas/run.ts";
import { torchrunEnv } from "./torchrun-env.ts";

/** What a launcher knows only as an attempt starts. */
export interface Meeting {
  masterAddress: string;
  masterPort: number | string;
  attempt: number;
  restarts: number;
  /** The first node if unset. */
  nodeRank?: number;
}

/** The variables that say which rank a process is. A program that starts its own workers must not have them. */
const OF_ONE_RANK = [
  "RANK",
  "LOCAL_RANK",
  "WORLD_SIZE",
  "ROLE_NAME",
  "ROLE_RANK",
  "ROLE_WORLD_SIZE",
  "TORCHELASTIC_RUN_ID",
];

/**
 * The variables that a worker gets under every launcher, apart from paths. Undefined removes one.
 * On Slurm, `shell/task.sh` then puts in each task's own rank and node.
 */
export function workerEnv(
  record: Pick<RunRecord, "id" | "created">,
  launcher: LauncherSettings,
  { attempt, nodeRank = 0, ...meeting }: Meeting,
  localRank: number,
): Record<string, string | undefined> {
  const { nodes, mode, max_restarts: maxRestarts } = launcher;
  const topology = {
    ...meeting,
    nodes,
    nodeRank,
    ranksPerNode: ranksPerNode(launcher),
    runId: record.id,
    maxRestarts,
  };
  return {
    ...torchrunEnv(topology, localRank),
    ...(mode !== "rank" && Object.fromEntries(OF_ONE_RANK.map((name) => [name, undefined]))),
    NNODES: String(nodes),
    NODE_RANK: String(nodeRank),
    RECIPE_MODE: mode,
    RECIPE_NODES: String(nodes),
    RECIPE_RANKS_PER_NODE: String(topology.ranksPerNode),
    RECIPE_ATTEMPT: String(attempt),
    RECIPE_NOW: String(Math.floor(record.created)),
  };
}
