// What runs ask of one machine's GPUs.
import { ranksPerNode } from "../../../schemas/launcher.ts";
import type { Plan } from "../../../schemas/plan.ts";
import type { Dialog } from "../../../src/base/dialog.ts";
import { UsageError } from "../../../src/base/errors.ts";
import { counted } from "../../../src/base/wording.ts";
import { type Gpu, type MachineGpus, narrowGpus } from "../../../src/python/gpus.ts";
import { SKIP_ADVICE } from "../../../src/runs/skip-preflight.ts";
import { gpuMisfit } from "../../../src/training/gpu-fit.ts";
import { trainingOf } from "../../../src/training/training-plan.ts";
import { countGpus, type GpuNeed } from "../queue/choice.ts";

/** Whether the plan says how many GPUs it takes, and so waits for them in the machine's queue. */
export function asksForGpus({ launcher }: Plan): boolean {
  return (launcher.gpus_per_node ?? launcher.gpu_share ?? 0) > 0;
}

/** What such a plan waits for, in words. */
export function statedNeed(plan: Plan): string | undefined {
  const { gpus_per_node: count = 1, gpu_share: share = 1 } = plan.launcher;
  return asksForGpus(plan) ? countGpus({ count, share }) : undefined;
}

/** The GPUs that a run has to itself, or a share of, when it runs beside others. */
export function gpuNeed(plan: Plan, machine: MachineGpus): GpuNeed {
  const { launcher } = plan;
  const share = launcher.gpu_share ?? 1;
  const [gpus, named] = [machine.visible, pinnedGpus(plan, machine) ?? []].map((list) =>
    list.map(({ id, name }) => ({ id, name })),
  ) as [Gpu[], Gpu[]];
  if (named.length > 0) return { count: named.length, share, gpus: named };
  const unstated = onCpu(plan) ? 0 : Math.max(ranksPerNode(launcher), launcher.requires.min_gpus);
  // If the pre-flight was skipped, a run may ask for more than there are, and must not wait for them.
  const count = Math.min(gpus.length, launcher.gpus_per_node ?? (launcher.gpu_share ? 1 : unstated));
  return { count, share, gpus };
}

/** The worker sets `launcher.env` itself, so it uses these GPUs whichever it is given, and whichever the shell hides. */
function pinnedGpus(plan: Plan, { present }: MachineGpus): Gpu[] | undefined {
  const pin = plan.launcher.env?.CUDA_VISIBLE_DEVICES;
  return asksForGpus(plan) && pin !== undefined ? narrowGpus(present, String(pin)) : undefined;
}

/** How many of these can run at once. Unless a limit is given, only the queue holds back those that `isPacked` picks. */
export function concurrency(
  plans: readonly Plan[],
  machine: MachineGpus,
  { maxParallel, isPacked }: { maxParallel: number | undefined; isPacked(plan: Plan): boolean },
): { limit: number; concurrentRuns: number } {
  const gpus = machine.visible;
  const limit = Math.min(plans.length, maxParallel ?? (gpus.length > 0 && plans.every(isPacked) ? plans.length : 1));
  const room = (plan: Plan): number => {
    const { count, share } = gpuNeed(plan, machine);
    return Math.floor((gpus.length * Math.floor(1 / share + 1e-6)) / count) || limit;
  };
  return { limit, concurrentRuns: Math.min(limit, Math.max(...plans.map(room))) };
}

/** Throws for settings that one machine cannot honour. `machine` is "this machine" or a cluster's name. */
export function checkOneMachine({ launcher }: Plan, machine: string): void {
  if (launcher.nodes > 1) {
    throw new UsageError(
      `launcher.nodes is ${launcher.nodes}, and ${machine} is one node. ${elsewhere(machine)}, or set launcher.nodes=1.`,
    );
  }
  if (launcher.gpu_share !== undefined && launcher.gpus_per_node === 0) {
    throw new UsageError("launcher.gpu_share asks for part of a GPU, and launcher.gpus_per_node is 0. Remove one.");
  }
}

/** Says so if the machine has too few GPUs for the plan. */
export function gpuShortage(plan: Plan, { visible, caveat }: MachineGpus, machine: string): string | undefined {
  const { launcher } = plan;
  const present = visible.length;
  // Our trainer takes CUDA where there is any, and NCCL refuses two ranks on one GPU.
  const takesCuda = trainingOf(plan) && !onCpu(plan) && present > 0 && launcher.gpus_per_node !== 0;
  const move = elsewhere(machine).replace(/^./, (first) => first.toLowerCase());
  const demands = [
    { count: launcher.gpus_per_node ?? 0, by: "launcher.gpus_per_node", advice: `Lower it, or ${move}.` },
    { count: launcher.gpu_share ? 1 : 0, by: "launcher.gpu_share", advice: `Remove it, or ${move}.` },
    { count: launcher.requires.min_gpus, by: "launcher.requires.min_gpus", advice: `${elsewhere(machine)}.` },
    {
      count: takesCuda ? ranksPerNode(launcher) : 0,
      by: "launcher.nproc_per_node",
      advice: "Lower it, or set trainer.device=cpu.",
    },
  ];
  const { count, by, advice } = demands.reduce((most, demand) => (demand.count > most.count ? demand : most));
  if (count <= present) return undefined;
  return `${by} needs ${counted(count, "GPU")}, and ${machine} has ${present}. ${advice}${caveat ? `\n${caveat}` : ""}`;
}

/** Warns of a plan whose `launcher.env` names fewer of the machine's GPUs than it asks for. */
export function checkPinnedGpus(plans: readonly Plan[], machine: MachineGpus, dialog: Dialog): void {
  const warnings = plans.flatMap((plan) => {
    const { env, gpus_per_node: asked = 1 } = plan.launcher;
    const named = pinnedGpus(plan, machine)?.length ?? asked;
    if (named >= asked) return [];
    return `warning: the run asks for ${counted(asked, "GPU")}, and launcher.env.CUDA_VISIBLE_DEVICES=${env?.CUDA_VISIBLE_DEVICES} names ${named} that the machine has. The workers get only what it names. Remove it to let the queue choose.`;
  });
  for (const warning of new Set(warnings)) dialog.notice(warning);
}

/** Throws or warns if a plan for the built-in trainer would not fit the largest of these GPUs, or its share of it. */
export function checkGpuMemory(plans: readonly Plan[], machine: MachineGpus, dialog: Dialog): void {
  const gib = Math.max(0, ...machine.visible.map((gpu) => gpu.gib ?? 0));
  const onGpus = gib > 0 ? plans.filter((plan) => gpuNeed(plan, machine).count > 0) : [];
  for (const share of new Set(onGpus.map(({ launcher }) => launcher.gpu_share))) {
    const sharing = onGpus.filter(({ launcher }) => launcher.gpu_share === share);
    const misfit = gpuMisfit(sharing, gib * (share ?? 1));
    const message = `${misfit?.message}${share ? `\nThat is the part that launcher.gpu_share=${share} gives it.` : ""}`;
    if (misfit?.isRefused) throw new UsageError(`${message}\n${SKIP_ADVICE}`);
    if (misfit) dialog.notice(`warning: ${message}`);
  }
}

function elsewhere(machine: string): string {
  return machine === "this machine" ? "Add --on CLUSTER" : "Name another cluster in --on";
}

const onCpu = (plan: Plan): boolean => trainingOf(plan)?.trainer.device === "cpu";
