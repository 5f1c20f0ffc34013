import { realpathSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder, writingScratch } from "../../base/scratch.ts";
import { openRecipe } from "../../codegen/program/open-recipe.ts";
import type { Recipe } from "../../recipe/types.ts";
import { intactCode } from "../code/store.ts";
import { unpackCode } from "../code/unpack.ts";
import type { CallbackAccess } from "../judging/callback-code.ts";
import type { RunFolder } from "../store/folder.ts";

type Library = CallbackAccess["library"];

/** The recipe in a run's snapshot. Undefined if the run was launched from a stored plan. */
export async function recordedRecipe(
  run: RunFolder,
  projectDir: string,
  library: Library,
): Promise<Recipe | undefined> {
  const { source } = run.code();
  if (!source) return undefined;
  // It is kept, since a recipe may read its files as late as it is compiled.
  const dir = join(scratchFolder().dir, "project");
  writingScratch(() => unpackCode(intactCode(run), dir, projectDir));
  const options = { library, cwd: dir, project: dir, transient: true, primary: source.primary };
  const recipe = await openRecipe(join(dir, source.file), options);
  unpacked.set(recipe, realpathSync(dir));
  return recipe;
}

const unpacked = new WeakMap<Recipe, string>();

/** The temporary folder that stands in for a recorded recipe's project. */
export function unpackedAt(recipe: Recipe): string | undefined {
  return unpacked.get(recipe);
}

/** The run's recipe as the project has it today. */
export async function currentRecipe(run: RunFolder, projectDir: string, library: Library): Promise<Recipe | undefined> {
  const { source } = run.code();
  return source ? openRecipe(source.name, { library, cwd: projectDir, primary: source.primary }) : undefined;
}
