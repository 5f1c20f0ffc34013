import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import type { PrimaryChoice } from "../../../schemas/code.ts";
import { findProject } from "../../project/project.ts";
import { isProgramName } from "../../recipe/load/find.ts";
import { type LoadOptions, loadExport, loadRecipe } from "../../recipe/load/load.ts";
import type { Pipeline } from "../../recipe/pipeline.ts";
import type { Recipe } from "../../recipe/types.ts";

export interface OpenOptions extends LoadOptions {
  /** Another primary config than the one that the program or the recipe names. */
  primary?: PrimaryChoice | undefined;
}

/** Loads a pipeline, or whatever may stand for a recipe. */
export function openExport(name: string, options: OpenOptions): Promise<Recipe | Pipeline> {
  return isProgramName(name) || options.primary ? openRecipe(name, options) : loadExport(name, options);
}

/** Loads whatever may stand for a recipe: its name, a recipe's or a config's file, or a Hydra program. */
export async function openRecipe(name: string, options: OpenOptions): Promise<Recipe> {
  const { primary } = options;
  if (!isProgramName(name) && !primary) return loadRecipe(name, options);
  const { programRecipe, withPrimary } = await import("./load-program.ts");
  if (!isProgramName(name)) return withPrimary(await loadRecipe(name, options), primary as PrimaryChoice);
  const cwd = realpathSync(resolve(options.cwd ?? options.project ?? "."));
  return programRecipe(realpathSync(options.project ?? findProject(cwd).dir), resolve(cwd, name), primary);
}
