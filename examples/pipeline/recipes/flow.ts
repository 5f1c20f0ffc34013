import {
  definePipeline,
  defineRecipe,
  exportRecipe,
  pythonFunction,
  sampleText,
  smallLlama,
  tokenizeRecipe,
  trainData,
  trainingRecipe,
} from "recipe-run";

const pretrain = trainingRecipe({
  model: smallLlama({
    num_layers: 2,
    hidden_size: 64,
    ffn_hidden_size: 128,
    num_attention_heads: 4,
    num_query_groups: 2,
    vocab_size: 256,
  }),
  data: trainData({ paths: ["${stage:tokens.dir}/train"], seq_length: 32, micro_batch_size: 8, global_batch_size: 8 }),
  trainer: { max_iter: 20, val_check_interval: 10 },
  optim: { lr: 3e-3 },
});

const finetune = pretrain.with({
  data: { paths: ["data/notes.txt"], split: [80, 20] },
  checkpoint: { load_from: "${stage:pre.best_checkpoint}" },
  trainer: { max_iter: 10 },
  optim: { lr: 1e-3 },
});

const evaluate = defineRecipe({
  task: pythonFunction("evaluate.main", { kwargs: true }),
  config: { model: "${stage:export.dir}/model", text: "A stage starts when its parents have succeeded." },
});

/** Tokenizes, pre-trains, fine-tunes, exports and evaluates a tiny model. */
export default definePipeline({
  stages: {
    tokens: tokenizeRecipe({ paths: [sampleText] }),
    pre: pretrain,
    sft: finetune,
    export: exportRecipe({ checkpoint: "${stage:sft.last_checkpoint}" }),
    // With a list of inputs, even an empty one, nothing is guessed about the project's other files.
    eval: { recipe: evaluate, inputs: [] },
  },
});
