import type { ModelConfig } from "../../schemas/training.ts";

/** The parameter counts of the decoder's parts. */
export function partsOf(model: ModelConfig): { table: number; attention: number; network: number; small: number } {
  const { hidden_size: hidden } = model;
  const projected = hidden + 2 * keyWidth(model);
  return {
    table: model.vocab_size * hidden,
    attention: hidden * projected + (model.qkv_bias ? projected : 0) + hidden * hidden,
    // One SwiGLU network: a dense block's, or one expert.
    network: 3 * hidden * model.ffn_hidden_size,
    // A block's two norms and its router.
    small: 2 * hidden + hidden * model.num_experts,
  };
}

export function keyWidth(model: ModelConfig): number {
  return (model.hidden_size / model.num_attention_heads) * model.num_query_groups;
}

export function countParameters(model: ModelConfig): number {
  return count(model, model.tie_embeddings ? 1 : 2, model.num_experts || 1);
}

/** Forward and backward: 6 for each weight that a token is multiplied by, and attention over the whole sequence. */
export function flopsPerToken(model: ModelConfig, seqLength: number): number {
  return 6 * count(model, 1, model.moe_router_topk || 1) + 12 * model.num_layers * model.hidden_size * seqLength;
}

function count(model: ModelConfig, tables: number, networks: number): number {
  const { table, attention, network, small } = partsOf(model);
  return tables * table + model.num_layers * (attention + networks * network + small) + model.hidden_size;
}
