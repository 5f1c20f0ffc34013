import { isRecipeError } from "../base/errors.ts";
import { parseOverride } from "../config/override/parse.ts";
import type { Point } from "../config/override/sweep.ts";
import { isSweep } from "../config/override/written.ts";
import { toTemplate } from "../config/reference/late.ts";
import { isRecord } from "../config/values.ts";
import { definitionOf } from "../recipe/recipe.ts";
import type { Recipe } from "../recipe/types.ts";
import { composerOf } from "./composer.ts";
import { hydraNodeOf, isMultirun } from "./hydra-node.ts";
import { asText } from "./hydra-settings.ts";
import { Resolution } from "./resolution.ts";

/** Whether the tree, with these overrides, has `hydra.mode: MULTIRUN`, which stands for `-m`. */
export function sweepsUnasked(recipe: Recipe, overrides: readonly string[]): boolean {
  return isMultirun(settingBeforeSweep(recipe, overrides, ["mode"]));
}

/** `hydra.sweeper.params` and then the overrides. An override takes the place of the parameter with its key. */
export function withSweeperParams(recipe: Recipe, overrides: readonly string[]): readonly string[] {
  const params = settingBeforeSweep(recipe, overrides, ["sweeper", "params"]);
  if (!isRecord(params)) return overrides;
  const keyOf = (text: string) => text.replace(/^[+~]*|=.*/gs, "");
  const replaced = new Set<string>();
  const first = Object.entries(params).map(([head, value]) => {
    const typed = overrides.filter((text) => keyOf(text) === keyOf(head));
    for (const text of typed) replaced.add(text);
    return typed.length > 0 ? typed : [`${head}=${toTemplate(asText(value))}`];
  });
  return [...first.flat(), ...overrides.filter((text) => !replaced.has(text))];
}

/** The number is an override like any other, so that a point keeps it when it is resumed or compiled alone. */
export function numbered(recipe: Recipe, points: Point[]): Point[] {
  if (!definitionOf(recipe).hydra?.hydra_settings) return points;
  return points.map((point, index) => ({ ...point, overrides: [...point.overrides, `hydra.job.num=${index}`] }));
}

/** A setting as Hydra reads it, from the config without the swept overrides. Compiling reports whatever is wrong. */
function settingBeforeSweep(recipe: Recipe, overrides: readonly string[], path: string[]): unknown {
  const definition = definitionOf(recipe);
  if (!definition.hydra?.hydra_settings) return undefined;
  try {
    const fixed = overrides.filter((text) => !isSweep(parseOverride(text).value));
    const composed = composerOf(definition).compose(fixed, true, []);
    const resolution = new Resolution(definition, composed, true, composed.hydra && hydraNodeOf(composed.hydra, []));
    const slot = resolution.slotAt(["hydra", ...path]);
    const value = slot && resolution.resolver.resolve(slot);
    return slot?.spoiled ? undefined : value;
  } catch (error) {
    if (isRecipeError(error)) return undefined;
    throw error;
  }
}
