import type * as z from "zod";
import { TRAINER_TARGET } from "../../schemas/task.ts";
import { type TrainingConfig, trainingSchema } from "../../schemas/training.ts";
import { checkpointLayout, finiteLoss, optimizerGroups, stepCounts } from "../callbacks/public.ts";
import { checkOptions } from "../recipe/check-options.ts";
import { captureSite } from "../recipe/origins/call-site.ts";
import { defineRecipe } from "../recipe/recipe.ts";
import { pythonFunction } from "../recipe/tasks.ts";
import type { Recipe, RecipeOptions, Settings } from "../recipe/types.ts";
import type { smallLlama, trainData } from "./builders.ts";
import { deriveTraining } from "./derive.ts";
import { trainerInputs } from "./requirements.ts";
import { trainingRules } from "./rules/index.ts";

type Sections = Settings<TrainingConfig, TrainingConfig>;

/**
 * The argument of `trainingRecipe`. It also takes the config sections `optim`, `parallel`, `trainer` and `checkpoint`.
 */
export interface TrainingOptions extends Omit<Sections, "model" | "data">, RecipeOptions<TrainingConfig> {
  /** The model to train, from `smallLlama()` or `qwen2()`. */
  model: ReturnType<typeof smallLlama>;
  /** The data to train on, from `trainData()`. */
  data: ReturnType<typeof trainData>;
}

/**
 * Makes a recipe that runs the built-in trainer. Your `callbacks` are added to the default ones, which are
 * `optimizerGroups`, `stepCounts`, `checkpointLayout` and `finiteLoss`. Your `rules` are added to the trainer's own.
 */
export function trainingRecipe(options: TrainingOptions): Recipe<TrainingConfig> {
  checkOptions("trainingRecipe", options, Object.keys(trainingSchema.shape), captureSite());
  const { launcher, callbacks = [], groups, impact, rules = [], derive, ...config } = options;
  const defaults = [optimizerGroups(), stepCounts(), checkpointLayout(), finiteLoss()];
  return defineRecipe({
    task: pythonFunction(TRAINER_TARGET, { instantiate: false }),
    // The compiler fills the keys that follow others, which the schema's own type cannot say.
    schema: trainingSchema as z.ZodType<TrainingConfig>,
    config,
    launcher: { ...launcher, requires: withNeeds(launcher?.requires) },
    callbacks: [...defaults, ...callbacks],
    groups,
    impact,
    rules: [...trainingRules, ...rules],
    derive: (input) => ({ ...derive?.(input), ...deriveTraining(input) }),
  });
}

type Requires = NonNullable<TrainingOptions["launcher"]>["requires"];

/** Adds what the config itself needs to what the recipe requires. */
function withNeeds(requires: Requires = {}): Requires {
  if (typeof requires !== "object") return requires;
  const { files = [], min_gpus = ({ trainer }: TrainingConfig) => (trainer.device === "cuda" ? 1 : 0) } = requires;
  if (typeof files === "string") return { ...requires, min_gpus };
  return {
    ...requires,
    min_gpus,
    files: (config, templates) => [
      ...trainerInputs(templates),
      ...(typeof files === "function"
        ? files(config, templates)
        : files.map((file) => (typeof file === "function" ? file(config, templates) : file))),
    ],
  };
}
