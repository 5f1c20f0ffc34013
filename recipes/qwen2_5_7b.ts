import { qwen2, sampleText, trainData, trainingRecipe } from "recipe-run";

/** Qwen2.5 7B on eight GPUs. Set data.paths to your own. */
export default trainingRecipe({
  model: qwen2(),
  data: trainData({ paths: [sampleText], seq_length: 4096, micro_batch_size: 1, global_batch_size: 512 }),
  trainer: { max_iter: 100_000, val_check_interval: ({ trainer }) => Math.min(2000, trainer.max_iter) },
  launcher: { gpus_per_node: 8 },
  groups: {
    experiment: {
      finetune: {
        // A Hugging Face folder, as `hf download Qwen/Qwen2.5-7B --local-dir models/Qwen2.5-7B` makes it.
        checkpoint: { load_from: "models/Qwen2.5-7B" },
        data: { tokenizer: "${checkpoint.load_from}", seq_length: 2048, global_batch_size: 32 },
        optim: { lr: 5e-6 },
        trainer: { max_iter: 1000, val_check_interval: ({ trainer }) => Math.min(100, trainer.max_iter) },
      },
    },
  },
});
