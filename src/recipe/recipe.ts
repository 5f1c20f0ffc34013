import type * as z from "zod";
import type { PrimaryChoice } from "../../schemas/code.ts";
import type { Task } from "../../schemas/task.ts";
import { UsageError } from "../base/errors.ts";
import type { Mapping } from "../config/tree.ts";
import { checkOptions } from "./check-options.ts";
import type { HydraOptions } from "./hydra-recipe.ts";
import { type CallSite, captureSite, originOf } from "./origins/call-site.ts";
import type { AnyConfig, Compiled, Recipe, RecipeInput, RecipeOptions, Untyped } from "./types.ts";

/** Defines a recipe: which program to run, with which config, on what resources, and with which callbacks. */
export function defineRecipe<
  Schema extends z.ZodType | undefined = undefined,
  const Literal extends Record<string, Untyped<AnyConfig>> = Record<never, never>,
>(recipe: RecipeInput<Schema, Literal>): Recipe<Compiled<Schema, Literal>>;
export function defineRecipe(recipe: Given): Recipe {
  const site = captureSite();
  checkOptions("defineRecipe", recipe, ["task", "config", "schema"], site);
  if (!recipe.task) {
    const advice = "Give one of pythonFunction(...), pythonScript(...) or command([...]).";
    throw new UsageError(`${originOf(site, [])}: the recipe has no task. ${advice}`);
  }
  return recipeFrom({ given: recipe, site, layers: [] });
}

interface Given extends RecipeOptions {
  task?: Task;
  schema?: z.ZodType;
  config?: unknown;
}

/** Where a loaded recipe came from. All paths are absolute. */
export interface Source {
  name: string;
  file: string;
  project: string;
  shipped: boolean;
  /** Every file read so far. */
  inputs: string[];
  /** The cached build of a TypeScript recipe: one ES module. */
  bundle?: string;
  /** Set if the command line chose another primary config. */
  primary?: PrimaryChoice | undefined;
}

/** A recipe as it was written. Nothing is merged or checked until it is compiled. */
export interface Definition {
  given: Given;
  /** Set where the config is a YAML tree. */
  hydra?: HydraOptions;
  /** Set where the config is a JSON or TOML file. */
  data?: Mapping;
  site: CallSite;
  layers: { layer: unknown; site: CallSite; position: number }[];
  source?: Source;
  /** The folder that origins are relative to. */
  root?: string;
}

// A registered symbol, so that a second installed copy of this package knows our recipes.
const definitionKey = Symbol.for("recipe-run.definition");

export function recipeFrom(definition: Definition): Recipe {
  const recipe: Recipe = {
    with(...layers) {
      const site = captureSite();
      const added = layers.map((layer, position) => ({ layer, site, position }));
      return recipeFrom({ ...definition, layers: [...definition.layers, ...added] });
    },
  };
  return Object.defineProperty(recipe, definitionKey, { value: definition });
}

export function isRecipe(value: unknown): value is Recipe {
  return typeof value === "object" && value !== null && definitionKey in value;
}

export function definitionOf(recipe: Recipe): Definition {
  if (isRecipe(recipe)) return Reflect.get(recipe, definitionKey);
  throw new UsageError("expected a recipe, as made by defineRecipe, trainingRecipe, hydraRecipe or loadRecipe");
}
