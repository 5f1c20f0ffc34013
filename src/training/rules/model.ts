import type { TrainingConfig } from "../../../schemas/training.ts";
import type { Rule } from "../../recipe/types.ts";
import { divisorsOf, either, nearestMultiples, nearestOf, needDivisor, problem } from "./advice.ts";

const BYTE_VALUES = 256;

export const modelRules: Rule<TrainingConfig>[] = [
  ({ config: { model } }) => {
    const { hidden_size, num_attention_heads: heads } = model;
    if (model.head_size !== undefined || hidden_size % (2 * heads) === 0) return;
    const fault =
      hidden_size % heads === 0
        ? `this makes the head size ${hidden_size / heads}, and rotary embeddings need an even one`
        : `${hidden_size} is not a multiple of ${heads} (model.num_attention_heads)`;
    const legalHeads = hidden_size % 2 === 0 ? nearestOf(heads, divisorsOf(hidden_size / 2)) : [];
    const otherwise = legalHeads.length > 0 ? `, or set model.num_attention_heads to ${either(legalHeads)}` : "";
    const advice = `Use ${either(nearestMultiples(hidden_size, 2 * heads))}${otherwise}.`;
    return problem("model.hidden_size", `${fault}. ${advice}`, "model.num_attention_heads");
  },
  ({ config: { model } }) => {
    const size = model.head_size ?? 0;
    if (size % 2 === 0) return;
    return problem("model.head_size", `rotary embeddings need an even size. Use ${either(nearestMultiples(size, 2))}.`);
  },
  ({ config: { model } }) => {
    const { low_freq_factor: low = 0, high_freq_factor: high = 1 } = model.rope_scaling ?? {};
    if (low < high) return;
    const message = `this must be above the low factor. Use more than ${low}.`;
    return problem("model.rope_scaling.high_freq_factor", message, "model.rope_scaling.low_freq_factor");
  },
  ({ config: { model } }) =>
    needDivisor("model.num_query_groups", model.num_query_groups, {
      "model.num_attention_heads": model.num_attention_heads,
    }),
  ({ config: { model, data } }) => {
    if (data.seq_length <= model.seq_length) return;
    const advice = `Use ${model.seq_length} or less, or set model.seq_length=${data.seq_length}.`;
    return problem("data.seq_length", `this is longer than the model takes. ${advice}`, "model.seq_length");
  },
  // The size of any other tokenizer is in its file, which the worker checks before it trains.
  ({ config: { model, data } }) => {
    if (model.vocab_size >= BYTE_VALUES || data.tokenizer !== "bytes") return;
    const message = `the bytes tokenizer has ${BYTE_VALUES} tokens. Use ${BYTE_VALUES} or more.`;
    return problem("model.vocab_size", message, "data.tokenizer");
  },
  ({ config: { model } }) => {
    const { num_experts: experts, moe_router_topk: chosen } = model;
    if (experts === 0 || (chosen >= 1 && chosen <= experts)) return;
    const message = `a token must go to between 1 and ${experts} experts. Use ${chosen < 1 ? 1 : experts}.`;
    return problem("model.moe_router_topk", message, "model.num_experts");
  },
];
