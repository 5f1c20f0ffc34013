import { sampleText, smallLlama, trainData, trainingRecipe } from "recipe-run";

export const tinyShape = {
  num_layers: 4,
  hidden_size: 64,
  ffn_hidden_size: 192,
  num_attention_heads: 8,
  num_query_groups: 4,
  vocab_size: 512,
};

/** A Llama that trains in a moment, for tests. */
export default trainingRecipe({
  model: smallLlama(tinyShape),
  data: trainData({ paths: [sampleText], seq_length: 32, micro_batch_size: 2, global_batch_size: 8 }),
  // So narrow a model hardly moves at the usual rate.
  optim: { lr: 3e-3 },
  trainer: { max_iter: 10 },
});
