import { UsageError } from "../../base/errors.ts";
import { nearest, offer } from "../../base/suggest.ts";
import { childPath, listIndex, type Path, pathText } from "../paths.ts";
import { type Field, fieldsBelow, keptField } from "../schema/field.ts";
import { isOpen, readAs } from "../schema/read-as.ts";
import {
  childOf,
  childrenOf,
  DEFAULT,
  emptyMapping,
  INTEGER_KEY,
  type Mapping,
  type Node,
  showNode,
  withEntry,
  withIntegerKeys,
  writtenValue,
} from "../tree.ts";
import { isNumeric, isRecord, MISSING } from "../values.ts";
import type { Override } from "./parse.ts";
import { isSweep, untypedValue, type Written } from "./written.ts";

export interface Section {
  root: Mapping;
  field: Field | undefined;
  /** What precedes this section's keys in an override. */
  prefix: Path;
  /** Other names that a mistyped key may have been meant for. */
  neighbours(): string[];
  /** Whether `launcher` has a key of this name, which may have been meant too. */
  isLauncherKey?(key: string): boolean;
}

/** Applies one override to a section of the config, or throws the reason why it cannot. */
export function applyOverride(section: Section, override: Override): Mapping {
  const { action, value, text: from } = override;
  if (isSweep(value)) {
    throw new UsageError(
      "this is a sweep, which needs -m. For a list write [a,b], and put text with a comma in quotes.",
    );
  }
  const inLauncher = section.prefix.length > 0;

  /** Changes the child of `parent` that the last key of `path` names. */
  function edit(parent: Node, field: Field | undefined, path: Path, change: Change): Node {
    const key = path.at(-1) as string;
    const below = fieldsBelow(field, parent);
    const old = childOf(parent, key);
    if (parent.kind === "list") {
      const index = listIndex(key, parent.items.length);
      if (index === undefined) throw new UsageError(noSuchItem(path, parent.items.length));
      const item = change(old, below.of(String(index)));
      return { ...parent, items: parent.items.toSpliced(index, 1, ...(item ? [item] : [])), from, previous: parent };
    }
    if (!old && action === "delete" && !below.keys.includes(key)) throw unknownKey(path, parent, below.keys, "");
    if (!old && !below.allows(key)) throw unknownKey(path, parent, below.keys, "");
    if (!old && action === "set" && !below.keys.includes(key) && !inLauncher && !fresh.has(parent)) {
      throw unknownKey(path, parent, below.keys, ` To add it, write +${override.head}=...`);
    }
    return withEntry(parent as Mapping, key, change(old, below.of(key)));
  }

  function descend(node: Node, field: Field | undefined, depth: number): Node {
    const path = override.path.slice(0, depth + 1);
    return edit(node, field, path, (old, childField) => {
      if (path.length === override.path.length) return finish(old, childField, path);
      if (old && old.kind !== "leaf") return descend(old, childField, depth + 1);
      if (old && !isVacant(old)) {
        throw new UsageError(`${pathText(path)} is ${showNode(old)} (${old.from}), which has no keys of its own.`);
      }
      return descend({ ...emptyMapping(from), previous: old }, childField, depth + 1);
    });
  }

  function finish(old: Node | undefined, field: Field | undefined, path: Path): Node | undefined {
    const given = value as Written | undefined;
    if (action === "delete") {
      const expected = given && (given.kind === "scalar" ? readAs(given, field) : untypedValue(given));
      if (old && expected !== null && expected !== undefined && !same(expected, writtenValue(old))) {
        throw new UsageError(
          `${pathText(path)} is ${showNode(old)}. To remove it whatever it is, write ${override.head}`,
        );
      }
      return undefined;
    }
    if (action === "add" && old && old.from !== DEFAULT && !isVacant(old) && given?.kind === "scalar") {
      throw new UsageError(
        `${pathText(path)} is already ${showNode(old)} (${old.from}). Leave out the +, or write ++.`,
      );
    }
    return assign(old, given as Written, field, path);
  }

  function assign(old: Node | undefined, given: Written, typed: Field | undefined, path: Path): Node {
    const keeps = old?.kind === "leaf" ? old.keeps : undefined;
    const field = typed && !typed.takes.has("any") ? typed : keeps && keptField(keeps);
    if (given.kind === "scalar") {
      if (old?.isLiteral && !field && !isOpen(given.value)) throw notOneValue(old, path, given.source);
      const wasFlag = old?.kind === "leaf" && typeof old.value === "boolean";
      return { kind: "leaf", value: readAs(given, field, { wasFlag, inLauncher }), from, previous: old, keeps };
    }
    if (field && keeps && field !== typed) return { kind: "leaf", value: readAs(given, field), from };
    const kind = given.kind === "list" ? "list" : "mapping";
    if (old && old.kind !== "leaf" && old.kind !== kind && !field?.takes.has(kind)) {
      const form = old.kind === "list" ? "[a,b]" : "{key:value}";
      throw new UsageError(`${pathText(path)} is a ${old.kind}, written ${form}, and cannot become a ${kind}.`);
    }
    if (given.kind === "list") {
      const below = fieldsBelow(typed, { kind: "list", items: [], from });
      const model = itemModel(old);
      const items = given.items.map((item, index) => {
        const node = assign(item.kind === "scalar" ? model : undefined, item, below.of(String(index)), [
          ...path,
          `${index}`,
        ]);
        return { ...node, previous: undefined };
      });
      return { kind: "list", items, from, previous: old };
    }
    let mapping: Node = old?.kind === "mapping" ? old : { ...emptyMapping(from), previous: old };
    const isNew = mapping !== old;
    for (const [key, item] of given.entries) {
      if (isNew) fresh.add(mapping);
      const inner = [...path, key];
      mapping = edit(mapping, typed, inner, (child, childField) => assign(child, item, childField, inner));
    }
    const integers = [...given.entries.keys()].filter((key) => INTEGER_KEY.test(key) && !childOf(old, key));
    return withIntegerKeys(mapping as Mapping, integers);
  }

  function unknownKey(path: Path, parent: Node, declared: readonly string[], advice: string): UsageError {
    const above = pathText(path.slice(0, -1));
    const key = path.at(-1) as string;
    const siblings = [...new Set([...[...childrenOf(parent)].map(([name]) => name), ...declared])];
    if (above === "") siblings.push(...section.neighbours());
    const close = nearest(key, siblings);
    const elsewhere = pathsEndingIn(
      section.root,
      override.path.slice(path.length).at(-1) ?? key,
      pathText(section.prefix),
    );
    if (elsewhere.length === 0 && above === "" && section.isLauncherKey?.(key)) elsewhere.push(`launcher.${key}`);
    const meant = close ? [childPath(above, close), ...override.path.slice(path.length)].join(".") : elsewhere[0];
    const likeliest = elsewhere.length === 1 && path.length === 1 ? elsewhere[0] : meant;
    const help = likeliest ? `Did you mean ${likeliest}?` : offer(key, siblings);
    return new UsageError(`there is no key ${pathText(path)}. ${help}${advice}`);
  }

  /** Mappings that this override is making, to which it may add keys without a `+`. */
  const fresh = new Set<Node>();
  const depth = section.prefix.length;
  if (override.path.length > depth) return descend(section.root, section.field, depth) as Mapping;
  if (value?.kind !== "dict") throw new UsageError(`name one of its keys, as in ${override.key}.nodes=2`);
  return assign(section.root, value, section.field, override.path) as Mapping;
}

type Change = (old: Node | undefined, field: Field | undefined) => Node | undefined;

function isVacant(node: Node): boolean {
  return node.kind === "leaf" && (node.value === null || node.value === MISSING);
}

/** An item that stands for all of a list of TypeScript literals of one kind. */
function itemModel(list: Node | undefined): Node | undefined {
  const [first, ...rest] = list?.kind === "list" ? list.items : [];
  if (first?.kind !== "leaf" || !first.keeps) return undefined;
  return rest.every((item) => item.kind === "leaf" && item.keeps === first.keeps) ? first : undefined;
}

function notOneValue(old: Node, path: Path, source: string): UsageError {
  const [key = "KEY"] = old.kind === "mapping" ? [...old.entries.keys()].filter((name) => name !== "_target_") : [];
  const form = old.kind === "list" ? `${pathText(path)}=[${source}]` : `${pathText([...path, key])}=VALUE`;
  return new UsageError(`${pathText(path)} is a ${old.kind} (${old.from}), and not one value. Write ${form}`);
}

function noSuchItem(path: Path, length: number): string {
  const items = length === 0 ? "is empty" : `has the items 0 to ${length - 1}`;
  return `the list ${pathText(path.slice(0, -1))} ${items}. To change its length, give the whole list as [a,b].`;
}

function pathsEndingIn(node: Node, key: string, path: string): string[] {
  if (node.kind !== "mapping") return [];
  const here = node.entries.has(key) ? [childPath(path, key)] : [];
  return [...here, ...[...node.entries].flatMap(([name, child]) => pathsEndingIn(child, key, childPath(path, name)))];
}

/** Python's `==`, for which 7 and 7.0 are the same. */
function same(a: unknown, b: unknown): boolean {
  if (isNumeric(a) && isNumeric(b)) return a === b || (typeof a !== "bigint" && Number(a) === Number(b));
  if (!(Array.isArray(a) && Array.isArray(b)) && !(isRecord(a) && isRecord(b))) return a === b;
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => same(Reflect.get(a, key), Reflect.get(b, key)));
}
