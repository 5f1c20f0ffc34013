import {
  checkpointLayout,
  defineRecipe,
  finiteLoss,
  modelAttributes,
  optimizerGroups,
  pythonFunction,
  stepCounts,
  target,
  z,
} from "recipe-run";

const size = z.int().positive();
const LlamaConfig = target(
  "transformers.LlamaConfig",
  z.strictObject({
    vocab_size: size,
    hidden_size: size,
    intermediate_size: size,
    num_hidden_layers: size,
    num_attention_heads: size,
  }),
);

/** A tiny Llama learns to count under the Transformers Trainer. Nothing is downloaded. */
export default defineRecipe({
  task: pythonFunction("train.main"),
  config: {
    model: LlamaConfig({
      vocab_size: 64,
      hidden_size: 32,
      intermediate_size: 64,
      num_hidden_layers: 2,
      num_attention_heads: 4,
    }),
    args: {
      _target_: "transformers.TrainingArguments",
      output_dir: "${run:dir}/checkpoints",
      max_steps: 12,
      learning_rate: 0.01,
      weight_decay: 0.1,
      logging_steps: 1,
      eval_strategy: "steps",
      eval_steps: 4,
      save_steps: 4,
      save_total_limit: 2,
      use_cpu: true,
      disable_tqdm: true,
      report_to: "none",
    },
    resume: "${run:last_checkpoint}",
  },
  callbacks: [
    optimizerGroups(),
    stepCounts(),
    finiteLoss(),
    checkpointLayout({ layout: "transformers", every: "args.save_steps", last: true }),
    modelAttributes({ tie_word_embeddings: false }),
  ],
  impact: { "model.*": "checkpoint", "args.logging_steps": "cosmetic" },
});
