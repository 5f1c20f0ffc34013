import { sampleText, smallLlama, trainData, trainingRecipe } from "recipe-run";

/** Llama 3 8B on eight GPUs, with NeMo's settings. Set data.paths and data.tokenizer to your own. */
export default trainingRecipe({
  model: smallLlama({
    num_layers: 32,
    hidden_size: 4096,
    ffn_hidden_size: 14_336,
    num_attention_heads: 32,
    num_query_groups: 8,
    vocab_size: 128_256,
    init_method_std: 0.01,
  }),
  data: trainData({ paths: [sampleText], seq_length: 8192, micro_batch_size: 1, global_batch_size: 512 }),
  parallel: { cp: 2 },
  trainer: { max_iter: 100_000, val_check_interval: ({ trainer }) => Math.min(2000, trainer.max_iter) },
  launcher: { gpus_per_node: 8 },
});
