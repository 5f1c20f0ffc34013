import { existsSync } from "node:fs";
import { isRecipeError } from "../../base/errors.ts";
import { finiteLoss } from "../../callbacks/finite-loss.ts";
import { compile } from "../../compile/compile.ts";
import { composerOf } from "../../compile/composer.ts";
import { writtenValue } from "../../config/tree.ts";
import { withoutFloats } from "../../config/values.ts";
import type { HydraOptions } from "../../recipe/hydra-recipe.ts";
import { type Definition, recipeFrom, type Source } from "../../recipe/recipe.ts";
import { launcherOptionsFor } from "../init/launcher-options.ts";
import { bracketed, scalarText } from "../source-text.ts";
import { boundFileOf } from "./bound-file.ts";
import type { Primary } from "./primary.ts";
import { type Program, within } from "./program.ts";

/** The recipe of a Hydra program: what `init` writes for it, and what `recipe run train.py` runs. */
export function programDefinition(program: Program, tree: Primary & HydraOptions, source: Source): Definition {
  const bound = boundFileOf(program);
  const store = existsSync(bound) ? { config_store: within(program.project, bound) } : {};
  const hydra = { ...tree, ...program.target, ...store, attach: true, hydra_settings: true };
  const launcher = launcherOptionsFor(
    defaultConfig(treeDefinition({ ...tree, ...store, hydra_settings: true }, source)),
  );
  return { ...treeDefinition(hydra, source), given: { launcher, callbacks: [finiteLoss({ optional: true })] } };
}

export function treeDefinition(hydra: HydraOptions, source: Source): Definition {
  return { given: {}, hydra, site: { stack: "" }, layers: [], source, root: source.project };
}

/** The call of `hydraRecipe` that gives a definition from this file, and the names that it must import. */
export function definitionText({ hydra, given }: Definition): { call: string; imports: string[] } {
  const launcher = Object.entries(given.launcher ?? {}).map(([key, value]) => `${key}: ${scalarText(value)}`);
  const callbacks = given.callbacks ?? [];
  const valueText = (value: unknown) =>
    Array.isArray(value) ? bracketed("[", value.map(scalarText), "]", 100) : scalarText(value);
  const optionsText = (options: object) => Object.entries(options).map(([key, value]) => `${key}: ${valueText(value)}`);
  const calls = callbacks.map(({ name, options }) => `${name}(${bracketed("{", optionsText(options), "}", 100)})`);
  const options = [
    ...optionsText(hydra ?? {}),
    ...(launcher.length > 0 ? [`launcher: ${bracketed("{", launcher, "}", 100)}`] : []),
    ...(calls.length > 0 ? [`callbacks: ${bracketed("[", calls, "]", 100)}`] : []),
  ];
  return {
    call: bracketed("hydraRecipe({", options, "})", 0),
    imports: [...callbacks.map(({ name }) => name), "hydraRecipe"],
  };
}

/** The config without overrides. A tree that needs some to resolve gives its values as they are written. */
function defaultConfig(definition: Definition): unknown {
  const resolved = () => compile(recipeFrom(definition), [], { allowMissing: true }).config;
  const written = () => withoutFloats(writtenValue(composerOf(definition).compose([], true, []).draft.config));
  return unlessRefused(resolved) ?? unlessRefused(written) ?? {};
}

/** Compiling reports the same fault later, unless an override mends it. */
function unlessRefused(step: () => unknown): unknown {
  try {
    return step();
  } catch (error) {
    if (isRecipeError(error)) return undefined;
    throw error;
  }
}
