import type { ModelConfig } from "../../schemas/training.ts";

/** The parameter counts of the decoder's parts. */
export function partsOf(model: ModelConfig): { table: number; attention: number; network: number; small: number } {
  const { hidden_size: hidden } = model;
  const projected = queryWidth(model) + 2 * keyWidth(model);
  return {
    table: model.vocab_size * hidden,
    attention: hidden * projected + (model.qkv_bias ? projected : 0) + queryWidth(model) * hidden,
    // One SwiGLU network: a dense block's, or one expert.
    network: 3 * hidden * model.ffn_hidden_size,
    // A block's norms and its router.
    small: 2 * hidden + (model.qk_norm ? 2 * headSize(model) : 0) + hidden * model.num_experts,
  };
}

function headSize(model: ModelConfig): number {
  return model.head_size ?? model.hidden_size / model.num_attention_heads;
}

export function queryWidth(model: ModelConfig): number {
  return headSize(model) * model.num_attention_heads;
}

export function keyWidth(model: ModelConfig): number {
  return headSize(model) * model.num_query_groups;
}

export function countParameters(model: ModelConfig): number {
  return count(model, model.tie_embeddings ? 1 : 2, model.num_experts || 1);
}

/** Forward and backward: 6 for each weight that a token is multiplied by, and attention over the whole sequence. */
export function flopsPerToken(model: ModelConfig, seqLength: number): number {
  return 6 * count(model, 1, model.moe_router_topk || 1) + 12 * model.num_layers * queryWidth(model) * seqLength;
}

function count(model: ModelConfig, tables: number, networks: number): number {
  const { table, attention, network, small } = partsOf(model);
  return tables * table + model.num_layers * (attention + networks * network + small) + model.hidden_size;
}
