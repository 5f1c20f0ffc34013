import { ranksPerNode, worldSize } from "../../schemas/launcher.ts";
import type { TrainingConfig } from "../../schemas/training.ts";
import type { RuleInput } from "../recipe/types.ts";
import { estimateMemory } from "./memory.ts";
import { countParameters, flopsPerToken } from "./parameters.ts";
import { degreesOf, meshOf } from "./ranks.ts";

export interface Derived {
  world_size: number;
  parameters: number;
  dp: number;
  grad_accumulation: number;
  tokens_per_step: number;
  total_tokens: number;
  memory_gib_per_rank: number;
  flops_per_token: number;
  mesh: { names: string[]; shape: number[] };
  /** Validate and save at each multiple of `every`, and end after `last_step`. */
  save_schedule: { every: number; last_step: number };
  notices?: string[];
}

export function deriveTraining({ config, launcher }: RuleInput<TrainingConfig>): Derived {
  const { model, data, parallel, trainer } = config;
  const world = worldSize(launcher);
  const degrees = degreesOf(parallel, world);
  const tokensPerStep = data.global_batch_size * data.seq_length;
  const warnings = [tensorGroupWarning(parallel.tp, ranksPerNode(launcher), world), unsavedEndWarning(config)];
  const notices = warnings.filter((warning) => warning !== undefined);
  return {
    world_size: world,
    parameters: countParameters(model),
    dp: degrees.dp,
    grad_accumulation: data.global_batch_size / (data.micro_batch_size * degrees.dp),
    tokens_per_step: tokensPerStep,
    total_tokens: tokensPerStep * trainer.max_iter,
    memory_gib_per_rank: estimateMemory(config, degrees),
    flops_per_token: flopsPerToken(model, data.seq_length),
    mesh: meshOf(parallel, world),
    save_schedule: { every: trainer.val_check_interval, last_step: trainer.stop_on_step ?? trainer.max_iter },
    ...(notices.length > 0 && { notices }),
  };
}

/** A tensor-parallel group is `tp` neighbouring ranks, in either order. */
export function tensorGroupWarning(tp: number, perNode: number, world: number): string | undefined {
  if (world <= perNode || perNode % tp === 0) return undefined;
  return `a tensor-parallel group crosses nodes, which is slow: parallel.tp=${tp} does not divide the ${perNode} ranks of a node`;
}

/** With `save_top_k=0` too, the user has asked for no checkpoint at all. */
function unsavedEndWarning({ trainer, checkpoint }: TrainingConfig): string | undefined {
  const { max_iter, val_check_interval } = trainer;
  if (checkpoint.save_last || checkpoint.save_top_k === 0 || max_iter % val_check_interval === 0) return undefined;
  return `the final weights will not be saved: checkpoint.save_last is false, and step ${max_iter} is not a multiple of trainer.val_check_interval=${val_check_interval}`;
}
