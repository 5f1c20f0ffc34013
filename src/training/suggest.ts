import { worldSize } from "../../schemas/launcher.ts";
import { type ParallelConfig, parallelSchema, type TrainingConfig } from "../../schemas/training.ts";
import type { Rule, RuleInput } from "../recipe/types.ts";
import { estimateMemory } from "./memory.ts";
import { degreesOf } from "./ranks.ts";
import { divisorsOf } from "./rules/advice.ts";

export interface Suggestion {
  tp: number;
  cp: number;
  pp: number;
  ep: number;
  dp_replicate: number;
  dp_shard: number;
  grad_accumulation: number;
  memory_gib_per_rank: number;
  /** The same layout's memory with activation checkpointing. */
  checkpointed_gib_per_rank: number;
  /** What selects this layout, when added to the same command line. */
  overrides: string[];
}

/** Every way of dividing the ranks that passes the rules. The batch sizes stay as they are. */
function legalLayouts(
  { config, launcher }: RuleInput<TrainingConfig>,
  rules: readonly Rule<TrainingConfig>[],
): Suggestion[] {
  const world = worldSize(launcher);
  const defaults = parallelSchema.parse({});
  const recomputing = { ...config.trainer, activation_checkpointing: true };
  const found: Suggestion[] = [];
  for (const parallel of candidates(config, world)) {
    const candidate = { ...config, parallel };
    if (rules.some((rule) => rule({ config: candidate, launcher })?.length)) continue;
    const degrees = degreesOf(parallel, world);
    const { tp, cp, pp, ep, dp_replicate, dp_shard } = degrees;
    const shown = (Object.keys(parallel) as (keyof ParallelConfig)[]).filter(
      (key) => parallel[key] !== config.parallel[key] || (key in degrees && parallel[key] !== defaults[key]),
    );
    found.push({
      ...{ tp, cp, pp, ep, dp_replicate, dp_shard },
      grad_accumulation: config.data.global_batch_size / (config.data.micro_batch_size * degrees.dp),
      memory_gib_per_rank: estimateMemory(candidate, degrees),
      checkpointed_gib_per_rank: estimateMemory({ ...candidate, trainer: recomputing }, degrees),
      overrides: shown.map((key) => `parallel.${key}=${parallel[key]}`),
    });
  }
  return found;
}

/** The legal layouts, least memory first. One that fits in `gib` only with activation checkpointing is listed both ways. */
export function layoutsWithin(
  input: RuleInput<TrainingConfig>,
  rules: readonly Rule<TrainingConfig>[],
  gib = Number.POSITIVE_INFINITY,
): Suggestion[] {
  return legalLayouts(input, rules)
    .flatMap((layout) => {
      if (layout.memory_gib_per_rank <= gib || layout.checkpointed_gib_per_rank > gib) return layout;
      const overrides = [...layout.overrides, "trainer.activation_checkpointing=true"];
      return [layout, { ...layout, memory_gib_per_rank: layout.checkpointed_gib_per_rank, overrides }];
    })
    .sort((a, b) => a.memory_gib_per_rank - b.memory_gib_per_rank);
}

/** The config's own options stay wherever they have an effect. */
function* candidates({ parallel, model }: TrainingConfig, world: number): Generator<ParallelConfig> {
  for (const tp of divisorsOf(world)) {
    for (const cp of divisorsOf(world / tp)) {
      for (const pp of divisorsOf(world / (tp * cp))) {
        for (const dp_replicate of divisorsOf(world / (tp * cp * pp))) {
          for (const ep of divisorsOf(model.num_experts || 1)) {
            yield {
              ...parallel,
              ...{ tp, cp, pp, ep, dp_replicate, dp_shard: -1 },
              ...(tp === 1 && { sequence_parallel: false, loss_parallel: false }),
              ...(pp === 1 && { vpp: 1, pipeline_dtype: null }),
            };
          }
        }
      }
    }
  }
}
