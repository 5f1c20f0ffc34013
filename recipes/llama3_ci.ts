import { sampleText, smallLlama, trainData, trainingRecipe } from "recipe-run";

/** A two-layer Llama 3 at a real sequence length, for checking a machine or a cluster. */
export default trainingRecipe({
  model: smallLlama({
    num_layers: 2,
    hidden_size: 768,
    ffn_hidden_size: 3072,
    num_attention_heads: 8,
    vocab_size: 50_304,
  }),
  data: trainData({ paths: [sampleText], seq_length: 2048, micro_batch_size: 1, global_batch_size: 8 }),
  trainer: { max_iter: 10 },
});
