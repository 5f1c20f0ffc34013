import { type LauncherSettings, worldSize } from "../../schemas/launcher.ts";
import type { Plan } from "../../schemas/plan.ts";
import type { TrainingConfig } from "../../schemas/training.ts";
import { estimateMemory } from "./memory.ts";
import { degreesOf } from "./ranks.ts";
import { divisorsOf } from "./rules/advice.ts";
import { trainingRules } from "./rules/index.ts";
import { layoutsWithin } from "./suggest.ts";
import { trainingOf } from "./training-plan.ts";

/** The estimate is usually within a few percent, so a plan this far past the GPU cannot run. */
const REFUSED_PAST = 1.25;
const MOST_SUGGESTIONS = 3;
const MORE_RANKS = [2, 4, 8, 16, 32, 64];

export interface Misfit {
  isRefused: boolean;
  message: string;
}

/** Says so if the largest of these plans for the built-in trainer would not fit a GPU of `gib`, and what would fit. */
export function gpuMisfit(plans: readonly Plan[], gib: number): Misfit | undefined {
  const sized = plans.flatMap((plan) => {
    const config = trainingOf(plan);
    if (!config || config.trainer.device === "cpu") return [];
    return { plan, config, needed: estimateMemory(config, degreesOf(config.parallel, worldSize(plan.launcher))) };
  });
  const tooLarge = sized.filter(({ needed }) => needed > gib).sort((a, b) => b.needed - a.needed);
  if (!tooLarge[0]) return undefined;
  const { plan, config, needed } = tooLarge[0];
  const subject = plans.length > 1 ? `The largest point of ${plan.recipe}` : plan.recipe;
  const lines = [
    `${subject} needs about ${needed} GiB on each GPU, and a GPU has ${Number(gib.toPrecision(3))} GiB.`,
    ...(plans.length > 1 ? [`Points that do not fit: ${tooLarge.length} of ${plans.length}.`] : []),
    ...waysToFit(config, plan.launcher, gib),
  ];
  return { isRefused: needed > REFUSED_PAST * gib, message: lines.join("\n") };
}

function waysToFit(config: TrainingConfig, launcher: LauncherSettings, gib: number): string[] {
  const here = layoutsThatFit(config, launcher, gib);
  if (here.length > 0) return ["These overrides would fit:", ...here];
  const world = worldSize(launcher);
  const none = `No layout of ${world} GPU${world > 1 ? "s" : ""} fits`;
  for (const factor of MORE_RANKS) {
    const larger = layoutsThatFit(config, { ...launcher, nodes: launcher.nodes * factor }, gib);
    if (larger.length > 0) return [`${none}. On ${world * factor} GPUs, these would:`, ...larger];
  }
  return [
    `${none}. Use a smaller model or a shorter data.seq_length, or try optim.offload and parallel.offload_params.`,
  ];
}

/** The layouts that fit, at the largest micro batch size for which any does, and with the fewest overrides. */
function layoutsThatFit(config: TrainingConfig, launcher: LauncherSettings, gib: number): string[] {
  for (const size of divisorsOf(config.data.micro_batch_size).reverse()) {
    const smaller = { ...config, data: { ...config.data, micro_batch_size: size } };
    const batch = size < config.data.micro_batch_size ? [`data.micro_batch_size=${size}`] : [];
    const lines = layoutsWithin({ config: smaller, launcher }, trainingRules, gib)
      .filter(({ memory_gib_per_rank }) => memory_gib_per_rank <= gib)
      .sort((a, b) => a.overrides.length - b.overrides.length)
      .slice(0, MOST_SUGGESTIONS)
      .map(({ overrides, memory_gib_per_rank }) => {
        return `  ${[...batch, ...overrides].join(" ") || "the same settings"}  (${memory_gib_per_rank} GiB)`;
      });
    if (lines.length > 0) return lines;
  }
  return [];
}
