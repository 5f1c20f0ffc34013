import { isRecipeError } from "../base/errors.ts";
import { parseOverride } from "../config/override/parse.ts";
import type { Point } from "../config/override/sweep.ts";
import { isSweep } from "../config/override/written.ts";
import { ConfigError } from "../config/problems.ts";
import { toTemplate } from "../config/reference/late.ts";
import type { Slot } from "../config/slot.ts";
import { isRecord } from "../config/values.ts";
import { definitionOf } from "../recipe/recipe.ts";
import type { Recipe } from "../recipe/types.ts";
import { type Composed, composerOf } from "./composer.ts";
import { type HydraNode, hydraNodeOf, isMultirun } from "./hydra-node.ts";
import { asText } from "./hydra-settings.ts";
import { Resolution } from "./resolution.ts";

/** Whether the tree, with these overrides, has `hydra.mode: MULTIRUN`, which stands for `-m`. */
export function sweepsUnasked(recipe: Recipe, overrides: readonly string[]): boolean {
  return isMultirun(settingBeforeSweep(recipe, overrides, ["mode"]));
}

/** `hydra.sweeper.params` and then the overrides. An override takes the place of the parameter with its key. */
export function withSweeperParams(
  recipe: Recipe,
  overrides: readonly string[],
  params = settingBeforeSweep(recipe, overrides, ["sweeper", "params"]),
): readonly string[] {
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

/** The resolved settings of Hydra's Optuna sweeper, and the option of its sampler group, if the tree chooses it. */
export function optunaSweeperOf(
  recipe: Recipe,
  overrides: readonly string[],
): { settings: Record<string, unknown>; sampler: string; from: string } | undefined {
  const { composed, node } = composeBeforeSweep(recipe, overrides) ?? {};
  if (!composed || node?.sweeper?.name !== "optuna") return undefined;
  const resolution = new Resolution(definitionOf(recipe), composed, true, { ...node, node: node.folders });
  const slot = resolution.slotAt(["hydra", "sweeper"]) as Slot;
  const settings = resolution.resolver.resolve(slot) as Record<string, unknown>;
  if (slot.spoiled) throw new ConfigError("hydra.sweeper", resolution.resolver.problems);
  const group = "hydra/sweeper/sampler";
  const sampler = composed.hydra?.supplied.get(group)?.choice ?? composed.hydra?.choices[group] ?? "tpe";
  return { settings, sampler: String(sampler), from: node.sweeper.from };
}

/** A setting as Hydra reads it, from the config without the swept overrides. */
function settingBeforeSweep(recipe: Recipe, overrides: readonly string[], path: string[]): unknown {
  const { composed, node } = composeBeforeSweep(recipe, overrides) ?? {};
  if (!composed) return undefined;
  return unlessRefused(() => {
    const resolution = new Resolution(definitionOf(recipe), composed, true, node);
    const slot = resolution.slotAt(["hydra", ...path]);
    const value = slot && resolution.resolver.resolve(slot);
    return slot?.spoiled ? undefined : value;
  });
}

function composeBeforeSweep(
  recipe: Recipe,
  overrides: readonly string[],
): { composed: Composed; node: HydraNode | undefined } | undefined {
  const definition = definitionOf(recipe);
  if (!definition.hydra?.hydra_settings) return undefined;
  return unlessRefused(() => {
    const fixed = overrides.filter((text) => !isSweep(parseOverride(text).value));
    const composed = composerOf(definition).compose(fixed, true, []);
    return { composed, node: composed.hydra && hydraNodeOf(composed.hydra, []) };
  });
}

/** Compiling reports whatever is wrong. */
function unlessRefused<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (isRecipeError(error)) return undefined;
    throw error;
  }
}
