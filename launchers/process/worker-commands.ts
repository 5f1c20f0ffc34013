import { availableParallelism } from "node:os";
import { ranksPerNode } from "../../schemas/launcher.ts";
import type { Plan } from "../../schemas/plan.ts";
import { packageDir } from "../../src/base/install-paths.ts";
import { workerPythonPath, workerScript } from "../../src/python/worker-paths.ts";
import type { Launch } from "../../src/runs/launcher.ts";
import type { WorkerCommand } from "./process-groups.ts";
import { type Meeting, workerEnv } from "./worker-env.ts";

/** What is known only as an attempt starts. */
export interface Placement extends Omit<Meeting, "attempt"> {
  python: string;
  cwd: string;
  /** Undefined leaves CUDA_VISIBLE_DEVICES as it is. */
  gpus?: readonly string[];
  /** How many runs share the CPUs. */
  concurrentRuns: number;
  /** How many CPUs they share, if not all of the machine's. */
  cpus?: number;
  clusterVars?: Record<string, string>;
}

/** The processes of one attempt on one node. */
export function workerCommands({ run, attempt, plan }: Launch, placement: Placement): WorkerCommand[] {
  const { mode, signal = "USR1" } = plan.launcher;
  const { masterAddress, masterPort, restarts, nodeRank = 0, concurrentRuns, cpus, gpus } = placement;
  const ranks = ranksPerNode(plan.launcher);
  const meeting = { masterAddress, masterPort, attempt, restarts, nodeRank };
  const threads = Math.max(1, Math.floor((cpus ?? availableParallelism()) / (ranks * concurrentRuns)));
  const shared = {
    // A worker that is alone gets PyTorch's own choice, which counts physical cores.
    ...((cpus || ranks * concurrentRuns > 1) && { OMP_NUM_THREADS: process.env.OMP_NUM_THREADS ?? String(threads) }),
    ...(gpus && { CUDA_VISIBLE_DEVICES: gpus.join(",") }),
    // Left alone, CUDA numbers the GPUs by speed, and not as nvidia-smi and the queue do.
    ...(gpus?.length && { CUDA_DEVICE_ORDER: "PCI_BUS_ID" }),
    PYTHONPATH: workerPythonPath(),
    RECIPE_RUN_DIR: run.dir,
    RECIPE_PROJECT_DIR: placement.cwd,
    RECIPE_PACKAGE_DIR: packageDir(),
    RECIPE_CLUSTER_VARS: JSON.stringify(placement.clusterVars ?? {}),
    RECIPE_SIGNAL: signal,
    RECIPE_IGNORED_SIGNAL: "",
  };
  const count = { rank: ranks, node: 1, head: nodeRank === 0 ? 1 : 0 }[mode];
  return Array.from({ length: count }, (_, localRank) => ({
    rank: nodeRank * count + localRank,
    program: placement.python,
    args: ["-u", workerScript("__main__.py"), run.attemptPath(attempt)],
    cwd: placement.cwd,
    env: { ...workerEnv(run.record, plan.launcher, meeting, localRank), ...shared },
  }));
}

/** `launcher.env`, as comments: the worker sets it itself, once it has filled the late values. */
export function showOwnEnv({ launcher }: Plan): string[] {
  const variables = Object.entries(launcher.env ?? {});
  return variables.map(([name, value]) => `# Each worker sets ${name}=${String(value).replaceAll("\n", "\\n")}`);
}
