import { fromLiteral } from "../literal.ts";
import { DEFAULT, emptyMapping, type Node } from "../tree.ts";
import { type Field, fieldsBelow } from "./field.ts";

const filled = new WeakMap<Node, { field: Field | undefined; result: Node }>();

/** The tree with its schemas' defaults in place, so that references and overrides can see them. */
export function withDefaults<N extends Node>(node: N, field: Field | undefined): N {
  if (node.kind === "leaf") return node;
  const known = filled.get(node);
  if (known && known.field === field) return known.result as N;
  const result = fill(node, field);
  filled.set(node, { field, result }).set(result, { field, result });
  return result as N;
}

function fill(node: Exclude<Node, { kind: "leaf" }>, field: Field | undefined): Node {
  const below = fieldsBelow(field, node);
  if (node.kind === "list") {
    const items = node.items.map((item, index) => withDefaults(item, below.of(String(index))));
    return items.every((item, index) => item === node.items[index]) ? node : { ...node, items };
  }
  if (below.keys.length === 0) {
    let changed: Map<string, Node> | undefined;
    for (const [key, child] of node.entries) {
      const complete = child.kind === "leaf" ? child : withDefaults(child, below.of(key));
      if (complete !== child) changed = (changed ?? new Map(node.entries)).set(key, complete);
    }
    return changed ? { ...node, entries: changed } : node;
  }
  const entries = new Map<string, Node>();
  for (const key of new Set(["_target_", ...below.keys, ...node.entries.keys()])) {
    const childField = below.of(key);
    const given = node.entries.get(key);
    // Choosing another alternative of a union brings other defaults.
    const isStale = given && ownDefaults.has(given);
    const child = given && !isStale ? given : childField && below.keys.includes(key) && defaultNode(childField);
    if (child) entries.set(key, withDefaults(child, childField));
  }
  return { ...node, entries };
}

const defaults = new WeakMap<Field, Node>();
const ownDefaults = new WeakSet<Node>();

export function defaultNode(field: Field): Node | undefined {
  const known = defaults.get(field);
  if (known) return known;
  const isSection =
    !field.optional && field.takes.size === 1 && field.containers.map(({ type }) => type).join() === "object";
  if (field.fallback?.value === undefined) return isSection ? emptyMapping(DEFAULT) : undefined;
  const node = fromLiteral(field.fallback.value, () => DEFAULT);
  defaults.set(field, node);
  ownDefaults.add(node);
  return node;
}
