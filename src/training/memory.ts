import type { TrainingConfig } from "../../schemas/training.ts";
import { keyWidth, partsOf, queryWidth } from "./parameters.ts";
import type { Degrees } from "./ranks.ts";

const FP32 = 4;
/** How many logits the worker's uncompiled loss takes at a time. */
const LOSS_CHUNK = 2 ** 25;
const CUBLAS_WORKSPACES = 2 ** 26;

/** The most GiB that any rank allocates on its device, less CUDA's own context. `auto` settings count as on a GPU. */
export function estimateMemory(config: TrainingConfig, degrees: Degrees): number {
  const { precision, device } = config.trainer;
  const width = precision === "fp32" || (precision === "auto" && device === "cpu") ? FP32 : 2;
  // The first stage of a pipeline holds the most micro batches, and the last holds the logits.
  const peaks = [0, degrees.pp - 1].map((stage) => peakBytes({ config, degrees, stage, width }));
  return Number(((Math.max(...peaks) + CUBLAS_WORKSPACES) / 2 ** 30).toPrecision(3));
}

interface Rank {
  config: TrainingConfig;
  degrees: Degrees;
  stage: number;
  /** The bytes of a number in the forward and backward passes. */
  width: number;
}

function peakBytes(rank: Rank): number {
  const { config, degrees, width } = rank;
  const { block, table, whole, shard, blockShard } = parametersOn(rank);
  const { optim, parallel } = config;
  const staged = (optim.prefetch_layers + 1) * blockShard * (parallel.offload_params ? 4 : 2);
  const moments = optim.offload === "per_layer" ? staged : parallel.offload_params ? 0 : 2 * shard;
  const state = FP32 * (moments + (parallel.offload_params ? 0 : 2 * shard));
  const forward = activationBytes(rank) + logitBytes(rank);

  // One process computes in half precision on a copy of the weights, and in fp32 adds up a gradient at a time.
  if (isSolo(rank)) return state + forward + (width === FP32 ? FP32 * table : width * (whole + stacked(config)));
  // A pipeline keeps its stage's weights gathered, and their fp32 gradients unreduced, for a whole step.
  if (degrees.pp > 1) return state + (width + FP32) * whole + forward;
  // FSDP gathers the output layer and two blocks at a time, and reduces the largest gradient in fp32.
  const reduced = (width + FP32) * Math.max(table, block);
  return state + width * (2 * table + 2 * block) + Math.max(forward, reduced);
}

/** Counts on one rank: `block`, `table` and `whole` once gathered, and the shards that it keeps. */
function parametersOn({ config: { model }, degrees, stage }: Rank) {
  const { tp, pp } = degrees;
  const parts = partsOf(model);
  const shards = degrees.dp_shard * degrees.cp;
  const experts = model.num_experts * parts.network;
  const dense = (parts.attention + (experts ? 0 : parts.network)) / tp + parts.small;
  const block = dense + experts / (degrees.ep * degrees.expert_tp);
  const blockShard = (dense + experts / tp) / shards;
  const table = parts.table / tp;
  const tables = table * (Number(stage === 0) + Number(stage === pp - 1 && !model.tie_embeddings));
  const layers = model.num_layers / pp;
  return { block, blockShard, table, whole: layers * block + tables, shard: layers * blockShard + tables / shards };
}

/** What the blocks save for the backward pass. */
function activationBytes({ config, degrees: { tp, cp, pp, dp, expert_tp }, stage, width }: Rank): number {
  const { model, data, parallel, trainer } = config;
  const hidden = model.hidden_size;
  const norms = 2 * hidden + (2 * hidden) / (parallel.sequence_parallel ? tp : 1);
  const [queries, keys] = [queryWidth(model), keyWidth(model)];
  // Context parallelism gathers the whole sequence's keys and values. It and chat repeat them for each query head.
  const attention =
    2 * queries + 2 * (cp > 1 || data.format === "chat" ? cp * queries : keys) + (model.qk_norm ? queries + keys : 0);
  // Gate, up, their product and, unless the compiler recomputes it, the activated gate.
  const network = (trainer.compile && !model.num_experts ? 3 : 4) * model.ffn_hidden_size;
  const networks = model.num_experts ? model.moe_router_topk * (network + (expert_tp + 1) * hidden) : network;
  const perToken = norms + (attention + networks) / tp;

  const { vpp } = parallel;
  const warmUp = vpp > 1 ? (pp * vpp + pp - 1 - 2 * stage) / vpp : pp - stage;
  const inFlight = Math.min(warmUp, data.global_batch_size / (data.micro_batch_size * dp));
  const blocks = (model.num_layers / pp) * inFlight;
  // Packed conversations share one attention mask among the blocks.
  const mask = data.format === "chat" ? data.seq_length : 0;
  // With checkpointing each block keeps only its input, and one block at a time is computed again.
  const input = hidden / (parallel.sequence_parallel ? tp : 1);
  const kept = trainer.activation_checkpointing ? blocks * input + perToken : blocks * perToken;
  return width * (kept + mask) * tokensOf(config);
}

/** The logits, their gradient unless it overwrites them, and the fp32 copies that the loss works on. */
function logitBytes(rank: Rank): number {
  const { config, degrees, stage, width } = rank;
  if (stage < degrees.pp - 1) return 0;
  const logits = (tokensOf(config) * config.model.vocab_size) / (config.parallel.loss_parallel ? degrees.tp : 1);
  if (config.trainer.compile && degrees.tp === 1) return 2 * width * logits;
  return (isSolo(rank) ? 1 : 2) * width * logits + 2 * FP32 * Math.min(logits, LOSS_CHUNK);
}

/** Stacking the query, key and value weights keeps a copy of them, and the unrotated queries and keys. */
function stacked(config: TrainingConfig): number {
  const { hidden_size: hidden, num_layers: layers } = config.model;
  const [queries, keys] = [queryWidth(config.model), keyWidth(config.model)];
  const held = config.trainer.activation_checkpointing ? 1 : layers;
  return held * (hidden * (queries + 2 * keys) + tokensOf(config) * (queries + keys));
}

function isSolo({ config, degrees: { dp, cp, tp, pp } }: Rank): boolean {
  return dp * cp * tp * pp === 1 && !config.parallel.offload_params;
}

function tokensOf({ data, parallel }: TrainingConfig): number {
  return (data.micro_batch_size * data.seq_length) / parallel.cp;
}
