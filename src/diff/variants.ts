import { isRecipeError, messageOf } from "../config/errors.ts";
import { compile, groupsOf } from "../plan/compile.ts";
import { listRecipes, type RecipeFile } from "../plan/find.ts";
import { type LoadOptions, loadRecipe } from "../plan/load.ts";
import type { Recipe } from "../plan/types.ts";
import { type Side, sideOf } from "./side.ts";

/** A recipe as it is, or with one option of one of its groups. It has a side, or else the error that it gave. */
export interface Variant {
  recipe: string;
  /** Such as `experiment=full`. */
  option?: string | undefined;
  side?: Side | undefined;
  error?: string | undefined;
  /** Its file does not even load, so its options are not known. */
  unloaded?: boolean;
}

export function nameOf({ recipe, option }: Pick<Variant, "recipe" | "option">): string {
  return option === undefined ? recipe : `${recipe} ${option}`;
}

export const NO_RECIPES = "this project has no recipes in recipes/. hydraRecipe({ config }) makes one of a Hydra tree.";

export function isCalled({ name, file }: RecipeFile, wanted: string): boolean {
  return name === wanted || file.endsWith(`/${wanted}.ts`);
}

export function ownRecipes(project: string): RecipeFile[] {
  return listRecipes(project).filter(({ shipped }) => !shipped);
}

/** Compiles recipes and each option of their groups. With overrides, it compiles just the one point that they give. */
export async function compileVariants(
  files: readonly RecipeFile[],
  { overrides = [], ...loading }: LoadOptions & { project: string; overrides?: readonly string[] },
): Promise<Variant[]> {
  const variantsOf = async ({ name, file }: RecipeFile): Promise<Variant[]> => {
    try {
      const recipe = await loadRecipe(file, loading);
      const groups = overrides.length > 0 ? [] : Object.entries(groupsOf(recipe));
      const options = groups.flatMap(([group, choices]) => choices.map((choice) => withOption(recipe, group, choice)));
      return [attempt(recipe, overrides), ...options].map((variant) => ({ recipe: name, ...variant }));
    } catch (error) {
      return [{ recipe: name, error: reasonOf(error), unloaded: true }];
    }
  };
  return (await Promise.all(files.map(variantsOf))).flat();
}

function withOption(recipe: Recipe, group: string, choice: string): Omit<Variant, "recipe"> {
  const override = `${group}=${/^[\w.-]+$/.test(choice) && choice !== "null" ? choice : JSON.stringify(choice)}`;
  const chosen = attempt(recipe, [override]);
  // Hydra chooses from a group that is in the defaults list, and adds one that is not.
  const outcome = chosen.error?.includes(`+${group}=`) ? attempt(recipe, [`+${override}`]) : chosen;
  return { option: override, ...outcome };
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
