import type { TrainingConfig } from "../../schemas/training.ts";
import { keyWidth, partsOf } from "./parameters.ts";
import type { Degrees } from "./ranks.ts";

const FP32 = 4;

/** The most GiB that any rank allocates on its device. `precision=auto` is taken as on a GPU. */
export function estimateMemory(config: TrainingConfig, degrees: Degrees): number {
  const peak = Math.max(peakBytes(config, degrees, 0), peakBytes(config, degrees, degrees.pp - 1));
  return Number((peak / 2 ** 30).toPrecision(3));
}

function peakBytes(config: TrainingConfig, degrees: Degrees, stage: number): number {
  const { model, data, parallel, optim, trainer } = config;
  const { tp, cp, pp } = degrees;
  const [first, last] = [stage === 0, stage === pp - 1];
  const bytes = trainer.precision === "fp32" || (trainer.precision === "auto" && trainer.device === "cpu") ? FP32 : 2;
  const layers = model.num_layers / pp;
  const parts = partsOf(model);

  const networks = model.num_experts ? model.num_experts / (degrees.ep * degrees.expert_tp) : 1 / tp;
  const block = parts.attention / tp + parts.small + parts.network * networks;
  const tables = ((Number(first) + Number(last && !model.tie_embeddings)) * parts.table) / tp;
  const shards = degrees.dp_shard * cp;
  const held = (layers * (block + parts.network * networks * (degrees.ep - 1)) + tables) / shards;
  const state = held * FP32 * ((parallel.offload_params ? 0 : 2) + (optim.offload === "none" ? 2 : 0));
  const gathered = shards > 1 ? bytes * (tables + 2 * block) : bytes === FP32 ? 0 : bytes * held;

  const tokens = (data.micro_batch_size * data.seq_length) / cp;
  const residual = (4 * model.hidden_size) / (parallel.sequence_parallel ? tp : 1);
  const inner = 2 * model.hidden_size + 2 * keyWidth(model) + 4 * model.ffn_hidden_size * (model.moe_router_topk || 1);
  const activations = tokens * bytes * layers * (residual + inner / tp) * (pp - stage);
  const logits = last ? (tokens * 3 * FP32 * model.vocab_size) / (parallel.loss_parallel ? tp : 1) : 0;
  return state + gathered + activations + logits;
}
