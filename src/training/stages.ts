// Ready recipes for the steps of a pipeline that come before and after training.
import * as z from "zod";
import { type Dtype, dtypes, type TrainingConfig } from "../../schemas/training.ts";
import { checkOptions } from "../recipe/check-options.ts";
import { captureSite } from "../recipe/origins/call-site.ts";
import { defineRecipe } from "../recipe/recipe.ts";
import { pythonFunction } from "../recipe/tasks.ts";
import type { Recipe, RecipeOptions } from "../recipe/types.ts";
import { requiredData, tokenizerFiles, withoutPattern } from "./requirements.ts";
import { READY_STAGES } from "./training-plan.ts";

/** The config of `tokenizeRecipe`. Only `paths` is required. */
interface TokenizeConfig {
  /** The files to tokenize. It takes what the trainer's `data.paths` takes, except for Megatron shards. */
  paths: string[];
  /** The tokenizer, named as in the trainer's `data.tokenizer`. The default is `bytes`. */
  tokenizer: string;
  /** The field that holds the text in JSON and Parquet files. The default is `text`. */
  json_key: string;
  /** Starts each document with the BOS token, if the tokenizer would put one there. The default is false. */
  add_bos?: boolean;
}

/** The config of `exportRecipe`. */
interface ExportConfig {
  /** A checkpoint of the built-in trainer, or the folder of its run. */
  checkpoint: string;
  /** The type of the stored weights. It is `fp32` if unset. */
  dtype?: Dtype;
  /** The folder to write the model to. The default is `model` in the run folder. */
  to?: string;
}

type Options<Config, Needed extends keyof Config> = Partial<Config> &
  Pick<Config, Needed> &
  Pick<RecipeOptions<Config>, "launcher" | "callbacks">;

/** Makes a recipe that tokenizes text into one Megatron shard: `train.bin` and `train.idx` in the run folder. */
export function tokenizeRecipe(options: Options<TokenizeConfig, "paths">): Recipe<TokenizeConfig> {
  const shape = {
    paths: z.array(z.string()).min(1),
    tokenizer: z.string().default("bytes"),
    json_key: z.string().default("text"),
    add_bos: z.boolean().optional(),
  };
  checkOptions("tokenizeRecipe", options, Object.keys(shape), captureSite());
  return builtIn<TokenizeConfig>("tokenize", z.strictObject(shape), options, ({ paths, tokenizer }) => [
    ...paths.flatMap(withoutPattern),
    ...tokenizerFiles(tokenizer),
  ]);
}

/** Makes a recipe that converts a checkpoint of the built-in trainer into a Hugging Face model. */
export function exportRecipe(options: Options<ExportConfig, "checkpoint">): Recipe<ExportConfig> {
  const shape = { checkpoint: z.string(), dtype: z.enum(dtypes).optional(), to: z.string().optional() };
  checkOptions("exportRecipe", options, Object.keys(shape), captureSite());
  return builtIn<ExportConfig>("export", z.strictObject(shape), options, ({ checkpoint }) => [checkpoint]);
}

/** Fills the token cache that a training run with this config will read. */
export function cacheRecipe({ data, model, trainer }: TrainingConfig, launcher: object): Recipe {
  const { max_iter, limit_val_batches } = trainer;
  const config = { data, model: { vocab_size: model.vocab_size }, trainer: { max_iter, limit_val_batches } };
  return builtIn("fill_cache", z.looseObject({}), { ...config, launcher }, () => requiredData(data));
}

function builtIn<Config>(
  name: string,
  schema: z.ZodType,
  { launcher, callbacks, ...config }: Options<Config, never>,
  filesOf: (config: Config) => string[],
): Recipe<Config> {
  const requires = { files: (_: unknown, templates: unknown) => filesOf(templates as Config) };
  const task = pythonFunction(READY_STAGES + name, { instantiate: false });
  return defineRecipe({ task, schema, config, launcher: { requires, ...launcher }, callbacks } as never) as never;
}
