import * as z from "zod";
import type { Impact } from "./plan.ts";

/** What the keys that follow others read. It is spelt out because the sections' own types depend on it. */
interface Leaders {
  model: { num_experts: number };
  optim: { lr: number; scheduler: { max_steps: number; kind?: string } };
  trainer: { max_iter: number };
}
type Follows = string | ((config: Leaders) => number);

const tagged =
  (impact: Impact) =>
  <S extends z.ZodType>(schema: S, description: string, follows?: Follows): S =>
    schema.meta({ description, impact, ...(follows && { follows }) });
const cosmetic = tagged("cosmetic");
const resources = tagged("resources");
const numerics = tagged("numerics");
const shape = tagged("checkpoint");

const count = z.int().positive();
const natural = z.int().nonnegative();
const path = z.string().min(1);
const seed = natural.max(2 ** 32 - 1).default(1234);

export const MODEL_TARGET = "recipe_worker.train.Decoder";
export const DATA_TARGET = "recipe_worker.data.TokenData";
export const dtypes = ["fp32", "bf16", "fp16"] as const;
export type Dtype = (typeof dtypes)[number];

/** The defaults that tell one family or size of decoder from another. */
const smallLlamaShape = {
  num_layers: 12,
  hidden_size: 768,
  ffn_hidden_size: 2688,
  num_attention_heads: 16,
  num_query_groups: 8,
  vocab_size: 32_000,
  rotary_base: 500_000,
  init_method_std: 0.023,
  norm_epsilon: 1e-5,
  qkv_bias: false,
};

const ropeScaling = () =>
  z.strictObject({
    factor: numerics(z.number().min(1), "How many times slower the slowest rotations turn."),
    low_freq_factor: numerics(
      z.number().positive().default(1),
      "A rotation with fewer turns than this over the original context is slowed by the whole factor.",
    ),
    high_freq_factor: numerics(
      z.number().positive().default(4),
      "A rotation with more turns than this over the original context is left alone.",
    ),
    original_seq_length: numerics(count.default(8192), "The context length that the model had before the scaling."),
  });

export const modelSchemaOf = (defaults: typeof smallLlamaShape) =>
  z.strictObject({
    num_layers: shape(count.default(defaults.num_layers), "The number of transformer blocks."),
    hidden_size: shape(count.default(defaults.hidden_size), "The width of the residual stream."),
    ffn_hidden_size: shape(
      count.default(defaults.ffn_hidden_size),
      "The width of the SwiGLU network, or of one expert.",
    ),
    num_attention_heads: shape(count.default(defaults.num_attention_heads), "The number of query heads."),
    num_query_groups: shape(count.default(defaults.num_query_groups), "The number of key and value heads."),
    vocab_size: shape(count.default(defaults.vocab_size), "The number of rows in the embedding table."),
    seq_length: numerics(
      count.optional(),
      "The longest sequence that the model takes. If unset, it is `data.seq_length`.",
      "${data.seq_length}",
    ),
    rotary_base: numerics(z.number().positive().default(defaults.rotary_base), "The base of the rotary embeddings."),
    init_method_std: numerics(
      z.number().positive().default(defaults.init_method_std),
      "The standard deviation of the initial weights.",
    ),
    norm_epsilon: numerics(z.number().positive().default(defaults.norm_epsilon), "RMSNorm's epsilon."),
    qkv_bias: shape(z.boolean().default(defaults.qkv_bias), "Give the query, key and value projections a bias."),
    head_size: shape(
      count.optional(),
      "The width of one attention head. If unset, it is `hidden_size / num_attention_heads`.",
    ),
    qk_norm: shape(z.boolean().optional(), "Apply RMSNorm to each head's queries and keys, as Qwen3 does."),
    rope_scaling: numerics(ropeScaling().nullable().optional(), "Scale the rotary embeddings as Llama 3.1 does."),
    tie_embeddings: shape(z.boolean().default(false), "Use the embedding table as the output layer."),
    num_experts: shape(natural.default(0), "The number of experts in each block, or 0 for a dense model."),
    moe_router_topk: numerics(
      natural.optional(),
      "The number of experts that each token goes to. If unset, it is 2, or 0 in a dense model.",
      ({ model }) => Math.min(2, model.num_experts),
    ),
    moe_aux_loss_coeff: numerics(
      z.number().nonnegative().optional(),
      "The weight of the loss that spreads tokens evenly over the experts, such as 0.01. It is 0 if unset.",
    ),
  });
export const modelSchema = modelSchemaOf(smallLlamaShape);

const dataPath = path.refine((text) => !/^\d*\.\d+$/.test(text), {
  error: "write the blend weights in data.weights, one for each path",
});
const splitAdvice = { error: "write two or three weights, such as [95,5]" };

export const dataSchema = z.strictObject({
  paths: numerics(
    z.array(dataPath).min(1),
    "The training data: text, JSON and Parquet files, Megatron shards (the prefix of a `.bin` and an `.idx`), folders and `*` patterns.",
  ),
  weights: numerics(
    z.array(z.number().positive()).optional(),
    "Each path's share of the samples. If unset, the paths are sampled in proportion to their sizes.",
  ),
  validation_paths: numerics(
    z.array(dataPath).min(1).optional(),
    "The data to validate on. With it, all of `paths` is trained on, and `split` is not used.",
  ),
  format: numerics(
    z.enum(["text", "chat"]).optional(),
    "`chat` reads conversations, and trains on the assistant's turns only. It is `text` if unset.",
  ),
  tokenizer: numerics(
    path.default("bytes"),
    "`bytes`, a SentencePiece `.model`, or a Hugging Face `tokenizer.json`, its folder or its name on the Hub.",
  ),
  add_bos: numerics(
    z.boolean().optional(),
    "Start each document with the BOS token, if the tokenizer would put one there. It is false if unset.",
  ),
  json_key: numerics(
    z.string().default("text"),
    "The field that holds the text in JSON and Parquet files. With `format=chat`, the default reads the field `messages`.",
  ),
  seq_length: numerics(count.default(2048), "The number of tokens in a sample."),
  micro_batch_size: resources(count.default(4), "The number of samples in one forward pass of one rank."),
  global_batch_size: numerics(count.default(32), "The number of samples in one optimizer step, over all ranks."),
  seed: numerics(seed, "The seed for the order of the samples."),
  index_mapping_dir: resources(
    path.nullable().default(null),
    "The folder of the token cache. If null, it is `data/` in the cache of `recipe`, usually `~/.cache/recipe`.",
  ),
  split: numerics(
    z
      .union(
        [
          z.array(z.number().nonnegative()).min(2).max(3),
          z.string().regex(/^\d+(\.\d+)?(, ?\d+(\.\d+)?){1,2}$/, splitAdvice),
        ],
        splitAdvice,
      )
      .default([95, 5]),
    "How each file is divided between training, validation and, with a third number, a part that is held out. Megatron's `'969,30,1'` works too.",
  ),
});

const beta = z.number().nonnegative().lt(1);

const optimSchema = z.strictObject({
  lr: numerics(z.number().positive().default(3e-4), "The peak learning rate."),
  betas: numerics(z.tuple([beta, beta]).default([0.9, 0.95]), "AdamW's decay rates."),
  eps: numerics(z.number().positive().default(1e-8), "AdamW's epsilon."),
  weight_decay: numerics(z.number().nonnegative().default(0.1), "The weight decay. Norms and biases get none."),
  clip_grad: numerics(z.number().nonnegative().default(1), "The largest gradient norm, or 0 for no clipping."),
  groups: numerics(
    z
      .array(
        z.strictObject({
          pattern: numerics(z.string().min(1), "A glob over parameter names, in which `*` matches dots too."),
          lr_mult: numerics(z.number().nonnegative().default(1), "Multiplies the learning rate."),
          wd_mult: numerics(
            z.number().nonnegative().nullable().default(null),
            "Multiplies the weight decay, unless null. Norms and biases never get any.",
          ),
        }),
      )
      .default([]),
    "Parameters with their own learning rate or decay. The first pattern that matches wins.",
  ),
  offload: resources(
    z.enum(["none", "per_layer"]).default("none"),
    "`per_layer` keeps Adam's state in host memory and streams it through the device a layer at a time.",
  ),
  prefetch_layers: resources(
    natural.default(1),
    "With `offload=per_layer`, how many layers' state is copied to the device ahead of its use.",
  ),
  scheduler: z
    .strictObject({
      kind: numerics(
        z.enum(["cosine", "linear", "constant", "wsd"]).optional(),
        "The schedule after the warm-up. `wsd` stays at the peak and then falls linearly. It is `cosine` if unset.",
      ),
      decay_steps: numerics(
        count.optional(),
        "The number of final steps over which `wsd` falls. If unset, it is a fifth of the steps after the warm-up.",
      ),
      max_steps: numerics(
        count.optional(),
        "The length of the schedule in steps. If unset, it is `trainer.max_iter`.",
        "${trainer.max_iter}",
      ),
      warmup_steps: numerics(
        natural.optional(),
        "The number of steps of linear warm-up. If unset, it is a tenth of the schedule, up to 2,000.",
        ({ optim }) => Math.min(2000, Math.floor(optim.scheduler.max_steps / 10)),
      ),
      min_lr: numerics(
        z.number().nonnegative().optional(),
        "The learning rate at the end of the schedule. If unset, it is a tenth of `optim.lr`, or `optim.lr` itself in a constant schedule.",
        ({ optim }) => (optim.scheduler.kind === "constant" ? optim.lr : Number((optim.lr / 10).toPrecision(12))),
      ),
    })
    .prefault({}),
});

export const parallelSchema = z.strictObject({
  tp: resources(count.default(1), "The number of tensor-parallel ranks."),
  pp: resources(count.default(1), "The number of pipeline-parallel ranks."),
  vpp: resources(
    count.default(1),
    "The number of pipeline stages on each pipeline-parallel rank. More than 1 interleaves them.",
  ),
  cp: resources(count.default(1), "The number of context-parallel ranks."),
  ep: resources(count.default(1), "The number of expert-parallel ranks."),
  etp: resources(
    count.nullable().default(null),
    "The number of tensor-parallel ranks within an expert. If null, it is `tp`.",
  ),
  dp_replicate: resources(count.default(1), "The number of data-parallel copies of the model."),
  dp_shard: resources(
    z
      .int()
      .refine((ranks) => ranks > 0 || ranks === -1, {
        error: "write a positive number, or -1 for the rest of the ranks",
      })
      .default(-1),
    "The number of data-parallel ranks over which one copy is sharded (FSDP), or -1 for all the remaining ranks.",
  ),
  sequence_parallel: resources(z.boolean().default(false), "Split the norms' activations over the `tp` ranks."),
  loss_parallel: resources(z.boolean().default(false), "Split the loss's vocabulary over the `tp` ranks."),
  pipeline_dtype: numerics(
    z.enum(dtypes).nullable().default(null),
    "The type of the activations sent between stages. They are sent as they are if null.",
  ),
  offload_params: resources(z.boolean().default(false), "Keep parameters and gradients in host memory."),
  order: resources(
    z.enum(["tp-cp-ep-dp-pp", "tp-cp-ep-pp-dp"]).default("tp-cp-ep-dp-pp"),
    "The order in which ranks are assigned to the kinds of parallelism. Neighbouring ranks differ in the first.",
  ),
});

const trainerSchema = z.strictObject({
  max_iter: numerics(count.default(100), "The run's length in optimizer steps."),
  val_check_interval: cosmetic(
    count.optional(),
    "Validate and save every this many steps. If unset, it is 100, or `max_iter` in a shorter run.",
    ({ trainer }) => Math.min(100, trainer.max_iter),
  ),
  limit_val_batches: cosmetic(
    natural.default(2),
    "The number of global batches in a validation, or 0 to save without validating.",
  ),
  stop_on_step: resources(count.nullable().default(null), "Save and stop after this step. The run can be resumed."),
  skip_steps: numerics(
    z.array(z.union([count, z.tuple([count, count])])).optional(),
    "Steps whose batches are not trained on. An entry is one step, or the first and last of a range: `[7,[20,30]]`.",
  ),
  seed: numerics(seed, "The seed for the initial weights."),
  precision: numerics(
    z.enum(["auto", ...dtypes]).default("auto"),
    "The type that the model computes in. `auto` is bf16 on CUDA, and fp32 on the CPU.",
  ),
  device: resources(
    z.enum(["auto", "cpu", "cuda"]).default("auto"),
    "The device to train on. `auto` is CUDA if it is available, and otherwise the CPU.",
  ),
  collective_timeout: resources(
    z.number().positive().optional(),
    "How many seconds a rank waits for the others before it fails. If unset, PyTorch's own limits of 10 to 30 minutes apply.",
  ),
  activation_checkpointing: resources(
    z.boolean().optional(),
    "Keep only each block's input, and compute the block again in the backward pass. It is false if unset.",
  ),
  compile: resources(z.boolean().default(false), "Compile the model with `torch.compile`."),
  tensorboard: cosmetic(z.boolean().default(false), "Write TensorBoard logs to `tensorboard/` in the run folder."),
});

export const checkpointSchema = z.strictObject({
  save_top_k: resources(
    z.int().min(-1).default(2),
    "How many checkpoints with the lowest validation loss are kept, besides the `-last` one. -1 keeps all, and 0 none.",
  ),
  save_last: resources(
    z.boolean().default(true),
    "Keep the newest state as a checkpoint whose name ends in `-last`. A run that a signal stops always saves one.",
  ),
  every_n_steps: resources(count.optional(), "Save `-last` every this many steps, instead of at each validation."),
  every_n_minutes: resources(
    z.number().positive().optional(),
    "Save `-last` once this many minutes have passed since the last save, instead of at each validation.",
  ),
  filename: cosmetic(
    z
      .string()
      .regex(/^(?!.*\{(step|val_loss|model_name|consumed_samples)\b)[^/\n]+$/, {
        error: "write a plain name with no slash: the validation loss, the step and the samples are added to it",
      })
      .default("model"),
    "What each checkpoint's name starts with.",
  ),
  writer_threads: resources(count.default(2), "The number of shard files that each rank writes."),
  async: resources(z.boolean().default(false), "Write checkpoints in the background while training goes on."),
  load_from: numerics(
    path.nullable().default(null),
    "Start from the weights in this folder (a run's, a checkpoint's or a Hugging Face model's), or at `hf://NAME@REVISION`.",
  ),
});

export const trainingSchema = z.strictObject({
  model: modelSchema,
  data: dataSchema,
  optim: optimSchema.prefault({}),
  parallel: parallelSchema.prefault({}),
  trainer: trainerSchema.prefault({}),
  checkpoint: checkpointSchema.prefault({}),
});

/** The keys that came after the first release. A plan has them only if its recipe sets them. */
type OptIn =
  | ("head_size" | "qk_norm" | "rope_scaling" | "moe_aux_loss_coeff")
  | ("weights" | "validation_paths" | "format" | "add_bos")
  | ("kind" | "decay_steps")
  | ("skip_steps" | "collective_timeout" | "activation_checkpointing")
  | ("every_n_steps" | "every_n_minutes");

type Filled<T> = T extends readonly unknown[]
  ? T
  : T extends object
    ? { [K in Exclude<keyof T, OptIn>]-?: Filled<Exclude<T[K], undefined>> } & Pick<T, Extract<keyof T, OptIn>>
    : T;

/** The built-in trainer's config after compiling, when defaults that depend on other keys have been filled in. */
export type TrainingConfig = Filled<z.output<typeof trainingSchema>>;
export type ModelConfig = TrainingConfig["model"];
export type ParallelConfig = TrainingConfig["parallel"];
