// Ready recipes for the steps of a pipeline that come before and after training.
import * as z from "zod";
import { type Dtype, dtypes } from "../../schemas/training.ts";
import { checkOptions } from "../recipe/check-options.ts";
import { captureSite } from "../recipe/origins/call-site.ts";
import { defineRecipe } from "../recipe/recipe.ts";
import { pythonFunction } from "../recipe/tasks.ts";
import type { Recipe, RecipeOptions } from "../recipe/types.ts";
import { tokenizerFiles } from "./requirements.ts";
import { READY_STAGES } from "./training-plan.ts";

interface TokenizeConfig {
  /** Text files and JSON Lines files. */
  paths: string[];
  /** As for `data.tokenizer`. It is `bytes` if unset. */
  tokenizer: string;
  /** The field that holds the text in JSON Lines files. */
  json_key: string;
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
  };
  checkOptions("tokenizeRecipe", options, Object.keys(shape), captureSite());
  return builtIn<TokenizeConfig>("tokenize", z.strictObject(shape), options, ({ paths, tokenizer }) => [
    ...paths,
    ...tokenizerFiles(tokenizer),
  ]);
}

/** Writes a checkpoint as a Hugging Face model, in the folder `model` of the run's folder. */
export function exportRecipe(options: Options<ExportConfig, "checkpoint">): Recipe<ExportConfig> {
  const shape = { checkpoint: z.string(), dtype: z.enum(dtypes).optional(), to: z.string().optional() };
  checkOptions("exportRecipe", options, Object.keys(shape), captureSite());
  return builtIn<ExportConfig>("export", z.strictObject(shape), options, ({ checkpoint }) => [checkpoint]);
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
