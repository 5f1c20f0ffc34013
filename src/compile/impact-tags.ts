import { impacts } from "../../schemas/plan.ts";
import { isTypo, offer } from "../base/suggest.ts";
import { pathText, splitPath } from "../config/paths.ts";
import type { Problem } from "../config/problems.ts";
import { type Mapping, nodeAt } from "../config/tree.ts";
import { originOf } from "../recipe/origins/call-site.ts";
import type { Definition } from "../recipe/recipe.ts";
import type { Draft } from "./layers.ts";

/** The mistakes in a recipe's `impact`, each of which would let a change pass `diff --fail-on` and the resume guard. */
export function badImpacts({ given, site }: Definition, { config }: Draft): Problem[] {
  return Object.entries(given.impact ?? {}).flatMap(([pattern, impact]) => {
    const message = impacts.includes(impact)
      ? misspelling(pattern, config)
      : `there is no class ${impact}. ${offer(String(impact), impacts)}`;
    return message ? { path: `impact of ${pattern}`, from: originOf(site, ["0", "impact", pattern]), message } : [];
  });
}

/** A pattern that matches nothing may be for the keys of some option, so only a typo counts as a mistake. */
function misspelling(pattern: string, config: Mapping): string | undefined {
  const keys = splitPath(pattern);
  const depth = keys.findIndex((_key, index) => !nodeAt(config, keys.slice(0, index + 1)));
  const [key, parent] = [keys[depth], nodeAt(config, keys.slice(0, depth))];
  if (key === undefined || /[*?]/.test(key) || parent?.kind !== "mapping") return undefined;
  const meant = [...parent.entries.keys()].find((known) => isTypo(key, known));
  return meant && `matches no key. Did you mean ${pathText(keys.with(depth, meant))}?`;
}
