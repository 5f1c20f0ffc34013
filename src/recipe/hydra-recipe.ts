import { UsageError } from "../base/errors.ts";
import { checkOptions } from "./check-options.ts";
import { captureSite, originOf } from "./origins/call-site.ts";
import { recipeFrom } from "./recipe.ts";
import type { AnyConfig, Recipe, RecipeOptions } from "./types.ts";

export interface HydraOptions {
  /** The tree's primary file, relative to the project. */
  config: string;
  /** The `@hydra.main` program, relative to the project. Without it or `module`, the recipe can only be planned. */
  script?: string;
  module?: string;
  args?: string[];
  /** Overrides for every attempt after the first, such as `ckpt_path=${run:last_checkpoint}`. */
  resume?: string[];
  /** The names of the resolvers that the program registers, or functions that compute them at compile time. */
  resolvers?: readonly string[] | Record<string, (...args: AnyConfig[string][]) => unknown>;
  /** The entries of defaults lists that the program registers in Hydra's ConfigStore, such as `db/base_mysql`. */
  config_store?: readonly string[];
  /** Adds our callback to each Lightning or Transformers `Trainer`, and resumes it from the run's checkpoint. */
  attach?: boolean;
  /** Honours the tree's `hydra` node, which is otherwise set aside. */
  hydra_settings?: boolean;
}

/** Makes an existing Hydra tree, and the program that reads it, a recipe. */
export function hydraRecipe(recipe: HydraOptions & RecipeOptions): Recipe {
  const site = captureSite();
  const { config, script, module, args, resume, resolvers, config_store, attach, hydra_settings, ...given } = {
    ...recipe,
  };
  const hydra = { config, script, module, args, resume, resolvers, config_store, attach, hydra_settings };
  checkOptions("hydraRecipe", recipe, Object.keys(hydra), site);
  const refuse = (reason: string): UsageError => new UsageError(`${originOf(site, [])}: hydraRecipe ${reason}`);
  if (typeof config !== "string") throw refuse('needs the primary YAML file, as in config: "conf/config.yaml"');
  if (script !== undefined && module !== undefined) throw refuse("takes a script or a module, not both");
  return recipeFrom({ given, hydra, site, layers: [] });
}
