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

interface TokenizeConfig {
  /** As for `data.paths`, but no Megatron shards. */
  paths: string[];
  /** As for `data.tokenizer`. It is `bytes` if unset. */
  tokenizer: string;
  /** The field that holds the text in JSON and Parquet files. */
  json_key: string;
  /** As for `data.add_bos`. */
  add_bos?: boolean;
}

interface ExportConfig {
  /** A checkpoint of the built-in trainer, or the folder of its run. */
  checkpoint: string;
  /** The type of the stored weights. It is `fp32` if unset. */
  dtype?: Dtype;
  /** The folder to make, in place of `model` in the run's folder. */
  to?: string;
}

type Options<Config, Needed extends keyof Config> = Partial<Config> &
  Pick<Config, Needed> &
  Pick<RecipeOptions<Config>, "launcher" | "callbacks">;

/** Tokenizes text into one Megatron shard, whose prefix is `train` in the run's folder. */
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

/** Writes a checkpoint as a Hugging Face model, in the folder `model` of the run's folder. */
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
