import { sampleText, smallLlama, trainData, trainingRecipe } from "recipe-run";

/** A 145M-parameter Llama 3, with a batch sized for a laptop. */
export default trainingRecipe({
  model: smallLlama(),
  data: trainData({ paths: [sampleText], seq_length: 64, micro_batch_size: 1, global_batch_size: 4 }),
  trainer: { max_iter: 100 },
  groups: {
    experiment: {
      full: { data: { seq_length: 2048, micro_batch_size: 4, global_batch_size: 32 }, trainer: { compile: true } },
    },
  },
});
