import type { Field } from "./schema/field.ts";
import type { Slot } from "./slot.ts";
import type { Node } from "./tree.ts";

export type SettledValue = Pick<Slot, "value" | "input" | "size" | "spoiled" | "varies">;

/** The points of a sweep share most of their nodes, so a valid one that depends on no other is resolved once. */
const settled = new WeakMap<Node, { field: Field | undefined; depth: number; outcome: SettledValue }>();

export function remember({ written, field, depth, value, input, size }: Slot): void {
  settled.set(written, { field, depth, outcome: { value, input, size, spoiled: false, varies: false } });
}

/** An anchor or a shared object puts one node in several places, whose schemas and depths may differ. */
export function recall(node: Node, field: Field | undefined, depth: number): SettledValue | undefined {
  const known = settled.get(node);
  return known && known.field === field && known.depth === depth ? known.outcome : undefined;
}
