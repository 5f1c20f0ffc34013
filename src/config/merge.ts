import { UsageError } from "../base/errors.ts";
import { childPath } from "./paths.ts";
import { type Mapping, type Node, replacing, withIntegerKeys } from "./tree.ts";
import { MISSING } from "./values.ts";

export interface MergeRules {
  /** Whether `over` takes the place of the whole mapping, instead of adding to it. */
  replaces?(base: Mapping, over: Mapping): boolean;
  /** OmegaConf's rules: `???` changes nothing, and a list and a mapping cannot meet. */
  hydra?: { dereference(node: Node, path: string): Node };
}

/** `over` on top of `base`: mappings merge key by key, and anything else is replaced. */
export function merge(base: Node | undefined, over: Node, rules: MergeRules, path = ""): Node {
  if (base && rules.hydra) {
    if (over.kind === "leaf" && over.value === MISSING) return base;
    if (base.kind === "leaf" && over.kind === "mapping") base = rules.hydra.dereference(base, path);
    if (base.kind !== "leaf" && over.kind !== "leaf" && base.kind !== over.kind) {
      throw new UsageError(`${over.from}: ${path} is a ${over.kind} here, but a ${base.kind} at ${base.from}.`);
    }
  }
  if (base?.kind !== "mapping" || over.kind !== "mapping" || rules.replaces?.(base, over)) return replacing(base, over);
  const entries = new Map(base.entries);
  for (const [key, child] of over.entries)
    entries.set(key, merge(entries.get(key), child, rules, childPath(path, key)));
  return withIntegerKeys({ ...base, entries }, over.integerKeys);
}
