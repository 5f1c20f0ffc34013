import { UsageError } from "../base/errors.ts";
import { checkOptions } from "./check-options.ts";
import { captureSite, originOf } from "./origins/call-site.ts";
import { recipeFrom } from "./recipe.ts";
import type { AnyConfig, Recipe, RecipeOptions } from "./types.ts";

/** The options that tell `hydraRecipe` where the configs are, and how to start the program. */
export interface HydraOptions {
  /**
   * The primary YAML file, relative to the project. If `config_name` is set, this is the config folder instead, and a
   * program without such a folder leaves it out.
   */
  config?: string;
  /** The name of the primary config, in that folder or in the ConfigStore. Use null if the program has none. */
  config_name?: string | null;
  /** The `@hydra.main` program, relative to the project. Without it or `module`, the recipe can only be planned. */
  script?: string;
  /** The program as a module, which is run as `python -m` would run it. Give this or `script`, but not both. */
  module?: string;
  /** More command-line arguments for the program. */
  args?: string[];
  /** Overrides for every attempt after the first, such as `ckpt_path=${run:last_checkpoint}`. */
  resume?: string[];
  /** The names of the resolvers that the program registers, or functions that compute them at compile time. */
  resolvers?: readonly string[] | Record<string, (...args: AnyConfig[string][]) => unknown>;
  /**
   * What the program registers in Hydra's ConfigStore: the file that `recipe bind --hydra` wrote, or just the names
   * that defaults lists use, such as `db/base_mysql`.
   */
  config_store?: string | readonly string[];
  /** Adds `RecipeCallback` to each Lightning or Transformers `Trainer`, and resumes it from the run's checkpoint. */
  attach?: boolean;
  /** Applies the settings under the config's `hydra` key, which are otherwise ignored. */
  hydra_settings?: boolean;
}

const OWN: string[] = [
  "config",
  "config_name",
  "script",
  "module",
  "args",
  "resume",
  "resolvers",
  "config_store",
  "attach",
  "hydra_settings",
] satisfies (keyof HydraOptions)[];

/** The primary config's name, without its folder and extension. A program that has none gets a made-up one. */
export function primaryName({ config, config_name }: HydraOptions): string {
  return ((config_name === undefined ? config : config_name) ?? "config").replace(/^.*\/|\.ya?ml$/gi, "");
}

/** Makes a recipe from an existing Hydra program and its YAML configs. */
export function hydraRecipe(recipe: HydraOptions & RecipeOptions): Recipe {
  const site = captureSite();
  checkOptions("hydraRecipe", recipe, OWN, site);
  const entries = Object.entries(recipe);
  const hydra: HydraOptions = Object.fromEntries(entries.filter(([key]) => OWN.includes(key)));
  const given: RecipeOptions = Object.fromEntries(entries.filter(([key]) => !OWN.includes(key)));
  const { config, config_name, script, module } = hydra;
  const refuse = (reason: string): UsageError => new UsageError(`${originOf(site, [])}: hydraRecipe ${reason}`);
  if (typeof config !== "string" && (config !== undefined || config_name === undefined)) {
    throw refuse('needs the primary YAML file, as in config: "conf/config.yaml"');
  }
  if (script !== undefined && module !== undefined) throw refuse("takes a script or a module, not both");
  return recipeFrom({ given, hydra, site, layers: [] });
}
