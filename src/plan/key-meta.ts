import { launcherSchema } from "../../schemas/launcher.ts";
import { type Impact, impacts, type KeyMeta, type Plan } from "../../schemas/plan.ts";
import { childPath, pathText, splitPath, wildcard } from "../config/paths.ts";
import { defaultNode } from "../config/schema/defaults.ts";
import { type Field, fieldAt, fieldOf, fieldsBelow } from "../config/schema/field.ts";
import { childrenOf, DEFAULT, type Node, showNode } from "../config/tree.ts";
import { setKey } from "../config/values.ts";
import { type Draft, launcherPrefix } from "./layers.ts";

/** Each key's impact and history. `tags` are the recipe's own patterns, which beat the schemas' tags. */
export function describeKeys(draft: Draft, tags: Record<string, Impact> = {}): Record<string, KeyMeta> {
  const patterns = Object.entries(tags).sort(([a], [b]) => b.length - a.length);
  const matchers = patterns.map(([pattern, impact]) => ({
    own: wildcard(pattern),
    below: wildcard(`${pattern}.*`),
    impact,
  }));
  const keys: Record<string, KeyMeta> = {};

  function visit(node: Node, place: Field | undefined, path: string, inherited: Impact): void {
    const field = fieldAt(place, node);
    const impact = impacts.find((name) => name === field?.impact) ?? inherited;
    const isOneKey =
      node.kind === "mapping"
        ? node.entries.size === 0
        : node.kind === "leaf" || node.items.every(({ kind }) => kind === "leaf");
    if (isOneKey && path !== "") {
      const tagged = matchers.find(({ own, below }) => own.test(path) || below.test(path));
      setKey(keys, path, { impact: tagged?.impact ?? impact, origins: historyOf(node, field) });
      return;
    }
    const below = fieldsBelow(field, node);
    for (const [key, child] of childrenOf(node)) visit(child, below.of(key), childPath(path, key), impact);
  }

  visit(draft.config, draft.field, "", "unknown");
  visit(draft.launcher, fieldOf(launcherSchema), pathText(launcherPrefix(draft)), "resources");
  return keys;
}

const histories = new WeakMap<Node, KeyMeta["origins"]>();

function historyOf(node: Node, field: Field | undefined): KeyMeta["origins"] {
  let history = histories.get(node);
  if (history) return history;
  history = [];
  for (let step: Node | undefined = node; step; step = step.previous)
    history.unshift({ from: step.from, value: showNode(step) });
  const fallback = field?.fallback && history[0]?.from !== DEFAULT && defaultNode(field);
  if (fallback) history.unshift({ from: DEFAULT, value: showNode(fallback) });
  histories.set(node, history);
  return history;
}

/** What a plan records of a key, or of the list or the reference that holds it. */
export function keyMetaOf(plan: Plan, path: string): KeyMeta | undefined {
  const keys = splitPath(path);
  const above = keys.map((_key, index) => pathText(keys.slice(0, keys.length - index)));
  const found = above.find((candidate) => Object.hasOwn(plan.meta.keys, candidate));
  return found === undefined ? undefined : plan.meta.keys[found];
}
