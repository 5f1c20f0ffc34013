import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import type { PrimaryChoice } from "../../../schemas/code.ts";
import { isRecipeError, UsageError } from "../../base/errors.ts";
import { composerOf } from "../../compile/composer.ts";
import { primaryName } from "../../recipe/hydra-recipe.ts";
import { type Definition, definitionOf, recipeFrom, type Source } from "../../recipe/recipe.ts";
import type { Recipe } from "../../recipe/types.ts";
import { boundFileOf, registersConfigs } from "./bound-file.ts";
import { primariesOf, primaryAt } from "./primary.ts";
import { moduleProgram, type Program, programLabel, programName, scriptProgram } from "./program.ts";
import { programDefinition } from "./program-recipe.ts";

/** The recipe of a Hydra program that has no recipe file. */
export function programRecipe(project: string, path: string, choice: PrimaryChoice | undefined): Recipe {
  const program = programAt(project, path);
  const file = program.file as string;
  const folder = choice?.path === undefined ? undefined : resolve(dirname(file), choice.path);
  const source = { name: programName(program), file, project, shipped: false, inputs: [file] };
  const define = () => {
    const [primary = {}, ...others] = primariesOf(program, { folder, name: choice?.name });
    if (others.length === 0)
      return programDefinition(program, primary, { ...source, primary: portable(choice, dirname(file)) });
    const names = [primary, ...others].map(primaryName).join(", ");
    throw new UsageError(`${programLabel(program)} names no primary config. Choose with --config-name from ${names}.`);
  };
  let definition: Definition | undefined;
  try {
    definition = define();
    composerOf(definition).compose([], true, []);
  } catch (error) {
    if (isRecipeError(error)) refuseUnbound(program, error.message);
    // An override may yet fix a tree that does not compose.
    if (!definition || !isRecipeError(error)) throw error;
  }
  return recipeFrom(definition);
}

function refuseUnbound(program: Program, failure: string): void {
  if (existsSync(boundFileOf(program)) || !registersConfigs(program)) return;
  const [label, bound] = [programLabel(program), basename(boundFileOf(program))];
  const advice = `Run \`recipe bind --hydra ${label}\`, and commit ${bound}.`;
  throw new UsageError(
    `${label} registers configs in Python, which planning does not run. ${advice}\nWithout them: ${failure}`,
  );
}

/** The project's path has its links resolved, so a path that seems to be outside it may lead there by a link. */
export function programAt(project: string, path: string): Program {
  const isElsewhere = relative(project, path).startsWith("../") && existsSync(path);
  return scriptProgram(project, isElsewhere ? join(realpathSync(dirname(path)), basename(path)) : path);
}

/** A Hydra recipe with another primary config. */
export function withPrimary(recipe: Recipe, choice: PrimaryChoice): Recipe {
  const definition = definitionOf(recipe);
  const source = definition.source as Source;
  const { tree } = composerOf(definition);
  if (!tree || !definition.hydra) {
    throw new UsageError(`--config-name and --config-path are for Hydra's trees, and ${source.name} has none.`);
  }
  const { config: _file, config_name: _name, ...others } = definition.hydra;
  const { project } = source;
  const { script, module } = others;
  const program = script ? join(project, script) : module && moduleProgram(project, module).file;
  const start = program ? dirname(program) : project;
  const folder = choice.path === undefined ? (tree.files.folders[0] ?? null) : resolve(start, choice.path);
  const hydra = { ...primaryAt(project, folder, choice.name ?? (tree.primary || null)), ...others };
  return recipeFrom({ ...definition, hydra, source: { ...source, primary: portable(choice, start) } });
}

/** The choice as a run records it, which must hold in a copy of the project too. */
function portable(choice: PrimaryChoice | undefined, start: string): PrimaryChoice | undefined {
  return choice?.path !== undefined && isAbsolute(choice.path)
    ? { ...choice, path: relative(start, choice.path) }
    : choice;
}
