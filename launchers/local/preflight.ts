import { existsSync } from "node:fs";
import { relative, resolve } from "node:path";
import { ranksPerNode } from "../../schemas/launcher.ts";
import type { Plan } from "../../schemas/plan.ts";
import { taskScript } from "../../schemas/task.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { EnvironmentError, UsageError } from "../../src/base/errors.ts";
import { expandHome } from "../../src/base/home.ts";
import { packageDir } from "../../src/base/install-paths.ts";
import { checkLateValues, fillLate } from "../../src/plan/late-values.ts";
import { snapshotHolds } from "../../src/runs/code/unpack.ts";
import type { Launch, LaunchOptions } from "../../src/runs/launcher.ts";
import { SKIP_ADVICE } from "../../src/runs/skip-preflight.ts";
import { gpuMisfit } from "../../src/training/gpu-fit.ts";
import { adviceOnMissing } from "../../src/training/requirements.ts";
import { trainingOf } from "../../src/training/training-plan.ts";
import { gpuMemory } from "./gpu-memory.ts";

/** Throws for all that would keep these from running on this machine. */
export async function checkMachine(
  launches: readonly Launch[],
  gpus: readonly string[],
  { code, skipPreflight }: LaunchOptions,
  dialog: Dialog,
): Promise<void> {
  const problems = new Set<string>();
  for (const launch of launches) {
    const { plan, run } = launch;
    checkOneNode(plan);
    checkLateValues(plan, lateContext(launch));
    if (skipPreflight) continue;
    const needed = gpusRequired(plan, gpus.length);
    if (needed.count > gpus.length) {
      problems.add(
        `${needed.by} needs ${needed.count} GPU${needed.count > 1 ? "s" : ""}, and this machine has ${gpus.length}. ${needed.advice}`,
      );
    }
    const script = [taskScript(plan.task) ?? []].flat();
    for (const file of [...plan.launcher.requires.files, ...script]) {
      const path = resolve(run.record.project, expandHome(fillLate(file, lateContext(launch))));
      if (existsSync(path)) continue;
      // The project may have lost what the recorded code still has.
      if (code?.archive && snapshotHolds(code.archive, relative(run.record.project, path))) continue;
      problems.add(`${path} does not exist, and ${plan.recipe} needs it.`);
      for (const advice of adviceOnMissing(plan, path)) problems.add(advice);
    }
  }
  if (problems.size > 0) throw new EnvironmentError([...problems, SKIP_ADVICE].join("\n"));
  if (!skipPreflight)
    await checkGpuMemory(
      launches.map(({ plan }) => plan),
      gpus,
      dialog,
    );
}

async function checkGpuMemory(plans: readonly Plan[], gpus: readonly string[], dialog: Dialog): Promise<void> {
  const onGpus = plans.filter((plan) => isTraining(plan) && gpusUsed(plan, gpus.length) > 0);
  const gib = onGpus.length > 0 ? await gpuMemory(gpus) : undefined;
  const misfit = gib === undefined ? undefined : gpuMisfit(onGpus, gib);
  if (misfit?.isRefused) throw new UsageError(`${misfit.message}\n${SKIP_ADVICE}`);
  if (misfit) dialog.notice(`warning: ${misfit.message}`);
}

export function checkOneNode({ launcher }: Plan): void {
  if (launcher.nodes === 1) return;
  throw new UsageError(
    `launcher.nodes is ${launcher.nodes}, and this machine is one node. Add --on CLUSTER, or set launcher.nodes=1.`,
  );
}

/** The GPUs that a run has to itself when it runs beside others. */
export function gpusUsed(plan: Plan, present: number): number {
  const { launcher } = plan;
  const unstated = onCpu(plan) ? 0 : Math.max(ranksPerNode(launcher), launcher.requires.min_gpus);
  // If the pre-flight was skipped, a run may ask for more than there are, and must not wait for them.
  return Math.min(present, launcher.gpus_per_node ?? unstated);
}

function gpusRequired(plan: Plan, present: number): { count: number; by: string; advice: string } {
  const { launcher } = plan;
  // Our trainer takes CUDA where there is any, and NCCL refuses two ranks on one GPU.
  const takesCuda = isTraining(plan) && !onCpu(plan) && present > 0 && launcher.gpus_per_node !== 0;
  const demands = [
    { count: launcher.gpus_per_node ?? 0, by: "launcher.gpus_per_node", advice: "Lower it, or add --on CLUSTER." },
    { count: launcher.requires.min_gpus, by: "launcher.requires.min_gpus", advice: "Add --on CLUSTER." },
    {
      count: takesCuda ? ranksPerNode(launcher) : 0,
      by: "launcher.nproc_per_node",
      advice: "Lower it, or set trainer.device=cpu.",
    },
  ];
  return demands.reduce((most, demand) => (demand.count > most.count ? demand : most));
}

const isTraining = (plan: Plan): boolean => trainingOf(plan) !== undefined;
const onCpu = (plan: Plan): boolean => trainingOf(plan)?.trainer.device === "cpu";

function lateContext({ run }: Launch): Parameters<typeof fillLate>[1] {
  return {
    env: process.env,
    runDir: run.dir,
    projectDir: run.record.project,
    packageDir: packageDir(),
    clusterVars: {},
  };
}
