import { readFileSync } from "node:fs";
import { isRecipeError } from "../../config/errors.ts";
import { originName } from "../../plan/call-site.ts";
import { compile } from "../../plan/compile.ts";
import { composerOf } from "../../plan/composer.ts";
import type { RecipeFile } from "../../plan/find.ts";
import { type Library, loadRecipe } from "../../plan/load.ts";
import { definitionOf } from "../../plan/recipe.ts";
import type { Recipe } from "../../plan/types.ts";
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
): Promise<{ options: string[]; findings: Finding[] }> {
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
    const recipe = await loadRecipe(file, { library, project });
    const options = optionsOf(recipe);
    const own = problemsWith(recipe, []);
    const isNew = ({ message, line }: Finding) => !own.some((one) => one.message === message && one.line === line);
    return { options, findings: [...own, ...options.flatMap((one) => problemsWith(recipe, [one]).filter(isNew))] };
  } catch (error) {
    return { options: [], findings: report(error, name) };
  }
}

/** The override that chooses each option. */
function optionsOf(recipe: Recipe): string[] {
  const composer = composerOf(definitionOf(recipe));
  const inTree = composer.tree?.groups() ?? {};
  const chosen = composer.tree ? Object.keys(composer.compose([], true, []).hydra?.choices ?? {}) : [];
  return Object.entries(composer.groups.all()).flatMap(([group, options]) => {
    // Hydra wants a + before a group that its defaults do not name, and group@package for one that they move.
    const keys = group in inTree ? chosen.filter((key) => key.split("@")[0] === group) : [group];
    const names = options.map((option) => (/^[\w.-]+$/.test(option) ? option : `'${option.replaceAll("'", "\\'")}'`));
    return (keys.length > 0 ? keys : [`+${group}`]).flatMap((key) => names.map((option) => `${key}=${option}`));
  });
}
