import { childPath, listIndex } from "./paths.ts";
import { type Field, type FieldsBelow, fieldAt, fieldsBelow } from "./schema/field.ts";
import { childOf, type Node } from "./tree.ts";

/** The value of a key whose problem has been reported. Whatever depends on it fails without another message. */
export const INVALID = Symbol("invalid");

/** One place in a config during one compilation. */
export class Slot {
  state: "waiting" | "resolving" | "done" = "waiting";
  /** Undefined for an optional key that is not set. */
  value: unknown;
  /** The value before a schema transformed it. */
  input: unknown;
  /** How many values it holds, once references have expanded. */
  size = 1;
  /** Whether something within it is invalid. */
  spoiled = false;
  /** Whether it must be resolved in every compilation, as one that reads other keys must. */
  varies = false;
  /** What a function or a reference gave, where that is a list or a mapping that a schema must see. */
  expansion: Node | undefined;
  readonly field: Field | undefined;
  readonly depth: number;
  private fields: FieldsBelow | undefined;
  private children: Map<string, Slot> | undefined;

  constructor(
    readonly written: Node,
    field: Field | undefined,
    readonly key: string,
    readonly parent?: Slot,
  ) {
    this.field = fieldAt(field, written);
    this.depth = parent ? parent.depth + 1 : 0;
  }

  get node(): Node {
    return this.expansion ?? this.written;
  }

  get path(): string {
    return this.parent ? childPath(this.parent.path, this.key) : this.key;
  }

  get root(): Slot {
    return this.parent?.root ?? this;
  }

  get below(): FieldsBelow {
    this.fields ??= fieldsBelow(this.field, this.node);
    return this.fields;
  }

  child(name: string): Slot | undefined {
    const { node } = this;
    const key = node.kind === "list" ? String(listIndex(name, node.items.length)) : name;
    const known = this.children?.get(key);
    const child = known ? undefined : childOf(node, key);
    if (!child) return known;
    const slot = new Slot(child, this.below.of(key), key, this);
    this.children ??= new Map();
    this.children.set(key, slot);
    return slot;
  }
}
