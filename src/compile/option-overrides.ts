import { optionText } from "../config/override/written.ts";
import { definitionOf } from "../recipe/recipe.ts";
import type { Recipe } from "../recipe/types.ts";
import { composerOf } from "./composer.ts";

/** The override that chooses each option of each group. */
export function optionOverrides(recipe: Recipe): string[] {
  const composer = composerOf(definitionOf(recipe));
  const inTree = composer.tree?.groups() ?? {};
  const chosen = composer.tree ? Object.keys(composer.compose([], true, []).hydra?.choices ?? {}) : [];
  return Object.entries(composer.groups.all()).flatMap(([group, options]) => {
    // Hydra wants a + before a group that its defaults do not name, and group@package for one that they move.
    const keys = group in inTree ? chosen.filter((key) => key.split("@")[0] === group) : [group];
    return (keys.length > 0 ? keys : [`+${group}`]).flatMap((key) =>
      options.map((option) => `${key}=${optionText(option)}`),
    );
  });
}
