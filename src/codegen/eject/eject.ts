import { randomUUID } from "node:crypto";
import { lstatSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import type { Plan } from "../../../schemas/plan.ts";
import { isRecipeError, UsageError } from "../../base/errors.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { compile } from "../../compile/compile.ts";
import { DATA_EXTENSION } from "../../config/formats/data-file.ts";
import { canonicalJson } from "../../config/json.ts";
import { type Library, loadRecipe, sourceOf } from "../../recipe/load/load.ts";
import { definitionOf, type Source } from "../../recipe/recipe.ts";
import type { Recipe } from "../../recipe/types.ts";
import { TypeChecker } from "../type-checker.ts";
import { type Step, stepsFor } from "./layers.ts";
import { variantText } from "./variant-text.ts";

export interface EjectOptions {
  /** An absolute path. */
  to: string;
  library: Library;
  force?: boolean;
  allowMissing?: boolean;
}

/** Writes a loaded recipe with overrides as a recipe of its own. The file is kept only if it gives the same plan. */
export async function eject(
  recipe: Recipe,
  overrides: readonly string[],
  { to, library, force, allowMissing }: EjectOptions,
): Promise<{ text: string; hash: string }> {
  const wanted = compile(recipe, overrides, { allowMissing });
  const base = sourceOf(recipe) as Source;
  if (DATA_EXTENSION.test(base.file)) {
    throw new UsageError(
      `${shown(base.file)} holds only a config, so no recipe can be a variant of it. Write one with defineRecipe.`,
    );
  }
  refuseOverwriting(to, base, force);

  const madeFolder = makeFolder(dirname(to));
  // Beside the real file, so that its import means the same. Names that start with a dot are not listed as recipes.
  const trial = join(realpathSync(dirname(to)), `.${randomUUID()}.${basename(to)}`);
  try {
    const text = typeSafeText(recipe, base, overrides, trial);
    writeFileSync(trial, text);
    const difference = await loadRecipe(trial, { library })
      .then((written) => differenceOf(wanted, compile(written, [], { allowMissing })))
      .catch((error: unknown) => (isRecipeError(error) ? error.message : Promise.reject(error)));
    if (difference)
      throw new UsageError(`nothing was written, since ${shown(to)} would not be the same: ${difference}`);
    renameSync(trial, to);
    return { text, hash: wanted.hash };
  } catch (error) {
    rmSync(madeFolder ?? trial, { recursive: true, force: true });
    throw error;
  }
}

function refuseOverwriting(to: string, base: Source, force: boolean | undefined): void {
  const existing = lstatSync(to, { throwIfNoEntry: false });
  if (!existing) return;
  if (existing.isDirectory()) throw new UsageError(`${shown(to)} is a folder. --to takes a file.`);
  if (base.inputs.includes(join(realpathSync(dirname(to)), basename(to)))) {
    throw new UsageError(`${shown(to)} is part of ${base.name}, which the new recipe imports. Choose another name.`);
  }
  if (!force) throw new UsageError(`${shown(to)} exists. Choose another name, or replace it with --force.`);
}

/** An override may add a key, or give it a value, that the base's type lacks. Such a one stays text. */
function typeSafeText(recipe: Recipe, base: Source, overrides: readonly string[], file: string): string {
  const definition = definitionOf(recipe);
  const checker = new TypeChecker(base.project, { nodeTypes: false });
  const isWellTyped = (steps: Step[]) => checker.checkText(file, variantText(definition, steps, file)).length === 0;
  const steps = stepsFor(recipe, overrides, () => true);
  const isFine = steps.every((step) => typeof step === "string") || isWellTyped(steps);
  return variantText(definition, isFine ? steps : stepsFor(recipe, overrides, isWellTyped), file);
}

/** The hash leaves out most of the launcher, which must be the same too. */
function differenceOf(wanted: Plan, got: Plan): string | undefined {
  if (got.hash !== wanted.hash) return "its plan has another hash.";
  return canonicalJson(got.launcher) === canonicalJson(wanted.launcher) ? undefined : "its launcher differs.";
}

function shown(file: string): string {
  return relative(".", file);
}
