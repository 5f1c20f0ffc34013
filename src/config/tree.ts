import type * as z from "zod";
import { listIndex, type Path } from "./paths.ts";
import { type PythonKey, rememberKeys } from "./python-keys.ts";
import { type Scalar, setKey, showValue, toInteger } from "./values.ts";

/** A config before its references resolve. Nodes never change, so the points of a sweep share most of theirs. */
export type Node = Leaf | List | Mapping;

interface Placed {
  /** `default`, a file and line, or an override's text. */
  readonly from: string;
  /** What stood here before. */
  readonly previous?: Node | undefined;
  /** Whether it was written in TypeScript, so that an override cannot turn a list or a mapping into one value. */
  readonly isLiteral?: boolean;
}

export type Computed = (config: unknown, templates: unknown) => unknown;

export interface Leaf extends Placed {
  readonly kind: "leaf";
  /** Text may hold references. */
  readonly value: Scalar | Computed;
  /** The kind of a TypeScript literal, which overrides must keep. */
  readonly keeps?: Kept | undefined;
}
export type Kept = "number" | "text" | "boolean";

export interface List extends Placed {
  readonly kind: "list";
  readonly items: readonly Node[];
}

export interface Mapping extends Placed {
  readonly kind: "mapping";
  readonly entries: ReadonlyMap<string, Node>;
  /** The keys that YAML or an override gave as integers, as in `{0: cat}`. */
  readonly integerKeys?: ReadonlySet<string> | undefined;
  /** A builder's node brings its schema. */
  readonly schema?: z.ZodType | undefined;
}

export const DEFAULT = "default";
export const INTEGER_KEY = /^(0|-?[1-9]\d*)$/;

export function emptyMapping(from: string): Mapping {
  return { kind: "mapping", entries: new Map(), from };
}

export function childOf(node: Node | undefined, key: string): Node | undefined {
  if (node?.kind === "list") return node.items[listIndex(key, node.items.length) ?? -1];
  return node?.kind === "mapping" ? node.entries.get(key) : undefined;
}

export function nodeAt(root: Node, path: Path): Node | undefined {
  return path.reduce(childOf, root as Node | undefined);
}

export function childrenOf(node: Node): Iterable<[string, Node]> {
  if (node.kind === "list") return node.items.map((item, index) => [String(index), item]);
  return node.kind === "mapping" ? node.entries : [];
}

/** A mapping's keys as Python holds them. */
export function keysOf({ entries, integerKeys }: Mapping): PythonKey[] {
  return [...entries.keys()].map((key) => (integerKeys?.has(key) ? toInteger(key) : key));
}

/** Remembers the keys of a mapping's value, if the object has lost their order or their type. */
export function rememberOrder(value: object, mapping: Mapping): void {
  if (mapping.integerKeys || /^\d/.test(Object.keys(value)[0] ?? "")) rememberKeys(value, keysOf(mapping));
}

/** A copy with one key set, or removed. */
export function withEntry(mapping: Mapping, key: string, child: Node | undefined): Mapping {
  const entries = new Map(mapping.entries);
  if (child) entries.set(key, child);
  else entries.delete(key);
  return { ...mapping, entries };
}

export function withIntegerKeys(mapping: Mapping, keys: Iterable<string> = []): Mapping {
  const integerKeys = new Set([...(mapping.integerKeys ?? []), ...keys]);
  return integerKeys.size > 0 ? { ...mapping, integerKeys } : mapping;
}

/** `node` in the place of `old`, remembering what each of its keys held before. */
export function replacing(old: Node | undefined, node: Node): Node {
  if (old === undefined) return node;
  if (node.kind !== "mapping" || old.kind !== "mapping") return { ...node, previous: old };
  const entries = new Map<string, Node>();
  for (const [key, child] of node.entries) entries.set(key, replacing(old.entries.get(key), child));
  return { ...node, entries, previous: old };
}

/** The node as plain data, with references as they were written. */
export function writtenValue(node: Node): unknown {
  if (node.kind === "leaf") return node.value;
  if (node.kind === "list") return node.items.map(writtenValue);
  const record: Record<string, unknown> = {};
  for (const [key, child] of node.entries) setKey(record, key, writtenValue(child));
  return record;
}

export function showNode(node: Node): string {
  return node.kind === "leaf" && typeof node.value === "function" ? "(a function)" : showValue(writtenValue(node));
}
