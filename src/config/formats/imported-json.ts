import { readFileSync } from "node:fs";
import { childrenOf, type List, type Mapping, type Node } from "../tree.ts";
import { isRecord } from "../values.ts";

/**
 * The JSON files that a recipe imports. Their values reach us as if they were TypeScript literals, whose kind an
 * override must keep, but `"auto"` in DeepSpeed's JSON says nothing of its key's type. They are recognised by their
 * content, which survives a spread or a copy; a mark on them would show in the recipe's own code.
 */
export class ImportedJson {
  /** Every object and list in the files, by its first key. */
  private readonly containers = new Map<string | undefined, object[]>();
  /** Each override changes few nodes, so the others are not looked at again. */
  private readonly done = new WeakMap<Node, Node>();

  /** `inputs` are the files that the recipe was built from. */
  constructor(inputs: readonly string[]) {
    for (const file of inputs.filter((input) => /(?<!\/tsconfig)\.json$/.test(input))) {
      this.index(JSON.parse(new TextDecoder().decode(readFileSync(file))));
    }
  }

  /** The config with all that was imported as untyped as YAML. */
  untyped(config: Mapping): Mapping {
    return this.containers.size > 0 ? (this.within(config) as Mapping) : config;
  }

  private index(value: unknown): void {
    if (!Array.isArray(value) && !isRecord(value)) return;
    const [first] = Object.keys(value);
    const alike = this.containers.get(first) ?? [];
    this.containers.set(first, alike);
    alike.push(value);
    for (const item of Object.values(value)) this.index(item);
  }

  private within(node: Node): Node {
    if (node.kind === "leaf") return node;
    const result = this.done.get(node) ?? this.match(node);
    this.done.set(node, result).set(result, result);
    return result;
  }

  private match(node: List | Mapping): Node {
    const children = new Map(childrenOf(node));
    const candidates = [...children.keys()].flatMap((key) => this.containers.get(key) ?? []);
    if (candidates.some((source) => holds(node, source))) return withoutTypes(node);
    if (node.kind === "list") return { ...node, items: node.items.map((item) => this.within(item)) };
    // An object that was spread has all its keys here, some of them perhaps with other values.
    const spread = candidates.filter((source) => Object.keys(source).every((key) => children.has(key)));
    for (const [key, child] of children) {
      const isImported = spread.some((source) => holds(child, Reflect.get(source, key)));
      children.set(key, isImported ? withoutTypes(child) : this.within(child));
    }
    return { ...node, entries: children };
  }
}

function holds(node: Node, value: unknown): boolean {
  if (node.kind === "leaf") return node.value === value;
  if (node.kind === "list") {
    return (
      Array.isArray(value) &&
      value.length === node.items.length &&
      node.items.every((item, index) => holds(item, value[index]))
    );
  }
  if (!isRecord(value) || Object.keys(value).length !== node.entries.size) return false;
  return [...node.entries].every(([key, child]) => holds(child, value[key]));
}

function withoutTypes(node: Node): Node {
  if (node.kind === "leaf") return { ...node, keeps: undefined };
  if (node.kind === "list") return { ...node, items: node.items.map(withoutTypes), isLiteral: false };
  const entries = new Map([...node.entries].map(([key, child]) => [key, withoutTypes(child)]));
  return { ...node, entries, isLiteral: false };
}
