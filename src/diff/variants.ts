import { isRecipeError, messageOf } from "../base/errors.ts";
import { type OpenOptions, openExport } from "../codegen/program/open-recipe.ts";
import { compile } from "../compile/compile.ts";
import { optionOverrides } from "../compile/option-overrides.ts";
import { compilePipeline } from "../pipeline/compile.ts";
import { listRecipes, type RecipeFile } from "../recipe/load/find.ts";
import { isPipeline, type Pipeline } from "../recipe/pipeline.ts";
import type { Recipe } from "../recipe/types.ts";
import { type Side, sideOf } from "./side.ts";
import { type StageFacts, stageFacts } from "./stages.ts";

/** A recipe as it is, or with one option of one of its groups. It has a side, or else the error that it gave. */
export interface Variant {
  recipe: string;
  /** Such as `experiment=full`. */
  option?: string | undefined;
  side?: Side | undefined;
  error?: string | undefined;
  /** Its file does not even load, so its options are not known. */
  unloaded?: boolean;
  stage?: StageFacts;
}

export function nameOf({ recipe, option }: Pick<Variant, "recipe" | "option">): string {
  return option === undefined ? recipe : `${recipe} ${option}`;
}

export const NO_RECIPES =
  "this project has no recipes in recipes/. Name a Hydra program, as in train.py, or write one: recipe init.";

export function isCalled({ name, file }: RecipeFile, wanted: string): boolean {
  return name === wanted || file.endsWith(`/${wanted}.ts`);
}

export function ownRecipes(project: string): RecipeFile[] {
  return listRecipes(project).filter(({ shipped }) => !shipped);
}

/** Compiles recipes and each option of their groups. With overrides, it compiles just the one point that they give. */
export async function compileVariants(
  files: readonly RecipeFile[],
  { overrides = [], ...loading }: OpenOptions & { project: string; overrides?: readonly string[] },
): Promise<Variant[]> {
  const variantsOf = async ({ name, file }: RecipeFile): Promise<Variant[]> => {
    try {
      const recipe = await openExport(file, loading);
      if (isPipeline(recipe)) return stageVariants(name, recipe, overrides);
      const choices = overrides.length > 0 ? [] : optionOverrides(recipe);
      // Named without Hydra's +, so that an option stays the same when its group joins the defaults list.
      const options = choices.map((choice) => ({ option: choice.replace(/^\+/, ""), ...attempt(recipe, [choice]) }));
      return [attempt(recipe, overrides), ...options].map((variant) => ({ recipe: name, ...variant }));
    } catch (error) {
      return [{ recipe: name, error: reasonOf(error), unloaded: true }];
    }
  };
  return (await Promise.all(files.map(variantsOf))).flat();
}

/** Each stage of a pipeline is compared as a recipe of its own, called `PIPELINE.STAGE`. */
export function stageVariants(name: string, pipeline: Pipeline, overrides: readonly string[]): Variant[] {
  return compilePipeline(pipeline, overrides, { allowMissing: true }).stages.map((stage) => ({
    recipe: `${name}.${stage.name}`,
    side: sideOf(stage.plan),
    stage: stageFacts(name, stage),
  }));
}

function attempt(recipe: Recipe, overrides: readonly string[]): Pick<Variant, "side" | "error"> {
  try {
    // One name for all, so that a mistake in shared code reads the same for every recipe that it breaks.
    return { side: sideOf(compile(recipe, overrides, { allowMissing: true, name: "the config" })) };
  } catch (error) {
    return { error: reasonOf(error) };
  }
}

/** A full disk is no fault of the recipe. */
function reasonOf(error: unknown): string {
  if (isRecipeError(error) && error.exitCode !== 2) throw error;
  return messageOf(error);
}
