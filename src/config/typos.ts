import { isTypo } from "../base/suggest.ts";
import type { MergeRules } from "./merge.ts";
import { childPath } from "./paths.ts";
import type { Problem } from "./problems.ts";
import { type Field, fieldAt, fieldsBelow } from "./schema/field.ts";
import { type Mapping, showNode } from "./tree.ts";

/**
 * The keys that a layer adds, where no schema applies, and that are one typo away from a key that it leaves alone,
 * or are a dotted path.
 * Any other new key is taken as meant, since an option often brings keys of its own.
 */
export function misspeltKeys(
  base: Mapping,
  layer: Mapping,
  field: Field | undefined,
  rules: MergeRules,
  path = "",
): Problem[] {
  const below = fieldsBelow(field, base);
  const isUntyped = fieldAt(field, base)?.takes.has("any") ?? true;
  return [...layer.entries].flatMap(([key, node]) => {
    const old = base.entries.get(key);
    const place = childPath(path, key);
    if (old?.kind === "mapping" && node.kind === "mapping" && !rules.replaces?.(old, node)) {
      return misspeltKeys(old, node, below.of(key), rules, place);
    }
    if (old || !isUntyped) return [];
    const problem = (message: string) => ({ path: place, value: showNode(node), from: node.from, message });
    const [section = "", ...rest] = key.split(".");
    if (rest.length > 0 && base.entries.get(section)?.kind === "mapping") {
      return problem(`would be one key with a dot in its name. Nest it, as in { ${section}: { ${rest[0]}: ... } }.`);
    }
    const meant = [...base.entries.keys()].find((known) => !layer.entries.has(known) && isTypo(key, known));
    if (meant === undefined) return [];
    const advice = `If you do want a new key, add it to the recipe's own config, or set both keys here to show that it is no typo.`;
    return problem(`is not a key of the config. Did you mean ${childPath(path, meant)}? ${advice}`);
  });
}
