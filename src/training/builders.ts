import { DATA_TARGET, dataSchema, MODEL_TARGET, modelSchema, modelSchemaOf } from "../../schemas/training.ts";
import { markBuilder, target } from "../recipe/target.ts";

/** Describes a Llama 3 decoder. It has 145M parameters by default, and its arguments can give it any other size. */
export const smallLlama = target(MODEL_TARGET, modelSchema);

let qwen2Builder: typeof smallLlama | undefined;

/**
 * Describes a Qwen2 decoder, which has biases on its query, key and value projections. By default it has the size of
 * Qwen2.5 7B.
 */
export const qwen2: typeof smallLlama = markBuilder((args) => {
  // Made on first use, since every command loads this module and a schema takes time to build.
  qwen2Builder ??= target(
    MODEL_TARGET,
    modelSchemaOf({
      num_layers: 28,
      hidden_size: 3584,
      ffn_hidden_size: 18_944,
      num_attention_heads: 28,
      num_query_groups: 4,
      vocab_size: 152_064,
      rotary_base: 1_000_000,
      init_method_std: 0.02,
      norm_epsilon: 1e-6,
      qkv_bias: true,
    }),
  );
  return qwen2Builder(args);
});

/**
 * Describes the training data: text, JSON or Parquet files, or Megatron shards. By default a sample has 2,048 tokens,
 * and a step has 32 samples.
 */
export const trainData = target(DATA_TARGET, dataSchema);

/** The path of 20 kB of English prose that ships with this package. */
export const sampleText = "${package:dir}/data/sample.txt";

/**
 * Returns a layer for `.with()` that makes the run save and stop after this step. The learning rate schedule remains
 * that of the full run.
 */
export function stopBeforeEnd(step: number): { trainer: { stop_on_step: number } } {
  return { trainer: { stop_on_step: step } };
}
