import { readFileSync } from "node:fs";
import { isRecipeError } from "../../base/errors.ts";
import { compile } from "../../compile/compile.ts";
import { composerOf } from "../../compile/composer.ts";
import { optionOverrides } from "../../compile/option-overrides.ts";
import type { ConfigStore } from "../../config/hydra/store.ts";
import { compilePipeline } from "../../pipeline/compile.ts";
import type { RecipeFile } from "../../recipe/load/find.ts";
import type { Library } from "../../recipe/load/load.ts";
import { originName } from "../../recipe/origins/call-site.ts";
import { isPipeline } from "../../recipe/pipeline.ts";
import { definitionOf } from "../../recipe/recipe.ts";
import type { Recipe } from "../../recipe/types.ts";
import { openExport } from "../program/open-recipe.ts";
import { type Finding, findingsOf } from "./finding.ts";

interface Context {
  project: string;
  library: Library;
  allowMissing: boolean;
}

/** Compiles a recipe as it stands, and with each option of each group. */
export async function compileAll(
  { name, file }: RecipeFile,
  { project, library, allowMissing }: Context,
): Promise<{ options: string[]; findings: Finding[]; store?: ConfigStore | undefined }> {
  const exported = readFileSync(file, "utf8")
    .split("\n")
    .findIndex((text) => text.includes("export default"));
  const place = { file: originName(file, project), line: Math.max(1, exported + 1) };
  const report = (error: unknown, plan: string): Finding[] => {
    if (isRecipeError(error) && error.exitCode === 2) return findingsOf(error, place, [plan]);
    throw error;
  };
  const problemsWith = (recipe: Recipe, overrides: string[]): Finding[] => {
    try {
      compile(recipe, overrides, { allowMissing });
      return [];
    } catch (error) {
      return report(error, [name, ...overrides].join(" "));
    }
  };
  try {
    const recipe = await openExport(file, { library, project });
    if (isPipeline(recipe)) {
      compilePipeline(recipe, [], { allowMissing });
      return { options: [], findings: [] };
    }
    const options = optionOverrides(recipe);
    const own = problemsWith(recipe, []);
    const isNew = ({ message, line }: Finding) => !own.some((one) => one.message === message && one.line === line);
    const store = composerOf(definitionOf(recipe)).tree?.files.store;
    return {
      options,
      store,
      findings: [...own, ...options.flatMap((one) => problemsWith(recipe, [one]).filter(isNew))],
    };
  } catch (error) {
    return { options: [], findings: report(error, name) };
  }
}
