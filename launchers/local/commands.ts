import { availableParallelism } from "node:os";
import { ranksPerNode } from "../../schemas/launcher.ts";
import type { Plan } from "../../schemas/plan.ts";
import { packageDir } from "../../src/base/install-paths.ts";
import { workerPythonPath, workerScript } from "../../src/python/worker-paths.ts";
import type { Launch } from "../../src/runs/launcher.ts";
import type { WorkerCommand } from "../process/process-groups.ts";
import { workerEnv } from "../process/worker-env.ts";

/** What is known only as an attempt starts. */
export interface Placement {
  python: string;
  cwd: string;
  port: number | string;
  /** Undefined leaves CUDA_VISIBLE_DEVICES as it is. */
  gpus: readonly string[] | undefined;
  /** How many runs share the CPUs. */
  concurrentRuns: number;
  restarts: number;
}

/** The processes of one attempt. */
export function workerCommands({ run, attempt, plan }: Launch, placement: Placement): WorkerCommand[] {
  const { mode, signal = "USR1" } = plan.launcher;
  const ranks = ranksPerNode(plan.launcher);
  const meeting = { masterAddress: "127.0.0.1", masterPort: placement.port, attempt, restarts: placement.restarts };
  const threads = Math.max(1, Math.floor(availableParallelism() / (ranks * placement.concurrentRuns)));
  const shared = {
    // A worker that is alone gets PyTorch's own choice, which counts physical cores.
    ...(ranks * placement.concurrentRuns > 1 && { OMP_NUM_THREADS: process.env.OMP_NUM_THREADS ?? String(threads) }),
    ...(placement.gpus && { CUDA_VISIBLE_DEVICES: placement.gpus.join(",") }),
    PYTHONPATH: workerPythonPath(),
    RECIPE_RUN_DIR: run.dir,
    RECIPE_PROJECT_DIR: placement.cwd,
    RECIPE_PACKAGE_DIR: packageDir(),
    RECIPE_CLUSTER_VARS: "{}",
    RECIPE_SIGNAL: signal,
    RECIPE_IGNORED_SIGNAL: "",
  };
  return Array.from({ length: mode === "rank" ? ranks : 1 }, (_, rank) => ({
    rank,
    program: placement.python,
    args: ["-u", workerScript("__main__.py"), run.attemptPath(attempt)],
    cwd: placement.cwd,
    env: { ...workerEnv(run.record, plan.launcher, meeting, rank), ...shared },
  }));
}

/** `launcher.env`, as comments: the worker sets it itself, once it has filled the late values. */
export function showOwnEnv({ launcher }: Plan): string[] {
  const variables = Object.entries(launcher.env ?? {});
  return variables.map(([name, value]) => `# Each worker sets ${name}=${String(value).replaceAll("\n", "\\n")}`);
}
