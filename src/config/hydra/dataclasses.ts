import { messageOf, UsageError } from "../../base/errors.ts";
import { offer } from "../../base/suggest.ts";
import { type MergeRules, merge } from "../merge.ts";
import { childPath, type Path } from "../paths.ts";
import { childOf, type Leaf, type Mapping, type Node, replacing, showNode, withIntegerKeys } from "../tree.ts";
import { Float, MISSING, type Scalar } from "../values.ts";
import { convertScalar, describeType, type FieldType, withoutOptional } from "./field-types.ts";

declare module "../tree.ts" {
  interface Mapping {
    /** The dataclass of Hydra's ConfigStore that it is an instance of. */
    readonly dataclass?: string | undefined;
  }
  interface Leaf {
    /** Gives what a reference resolves to the type of its field in a dataclass, or throws. */
    readonly convert?: (resolved: unknown) => unknown;
  }
}

export interface Dataclass {
  /** All the classes that it inherits from. */
  bases: string[];
  frozen: boolean;
  fields: Map<string, FieldType>;
  /** An instance with every field at its default. */
  defaults(): Mapping;
}

/** A place in the config, with what the dataclasses above it say of it. */
interface Place {
  path: string;
  type: FieldType;
  /** The field as Python calls it, such as `Optimizer.lr`. */
  field: string;
}

const TOP: Place = { path: "", type: "any", field: "the config" };
const PLAIN_RULES: MergeRules = { hydra: { dereference: (node) => node } };

/** Applies OmegaConf's rules for structured configs to a tree. */
export class Dataclasses {
  /** The points of a sweep share most of their nodes, which are checked once. */
  private readonly checked = new WeakSet<Mapping>();

  constructor(private readonly classes: ReadonlyMap<string, Dataclass>) {}

  /** `over` on top of `base`. A key that a dataclass lacks is refused, and so is a class that is no subclass. */
  merge(base: Node | undefined, over: Node, rules: MergeRules, place = TOP): Node {
    if (over.kind !== "mapping" || base?.kind === "list") return merge(base, over, rules, place.path);
    const declared = classOf(place.type);
    let under = base?.kind === "leaf" ? rules.hydra?.dereference(base, place.path) : base;
    if (under?.kind !== "mapping" && declared) under = { ...this.named(declared).defaults(), previous: base };
    if (under?.kind !== "mapping") return replacing(base, over);
    this.refuseUnrelated(over, under.dataclass, place);

    const entries = new Map(under.entries);
    for (const [key, child] of over.entries) {
      const old = entries.get(key);
      if (!old && under.dataclass && !over.dataclass && !isHydraNode(place, key)) {
        const lacks = `${under.dataclass} has no field ${key}. ${offer(key, [...under.entries.keys()])}`;
        throw new UsageError(`${child.from}: ${lacks}`);
      }
      entries.set(key, this.merge(old, child, rules, this.below(under, key, place)));
    }
    return withIntegerKeys({ ...under, entries, dataclass: over.dataclass ?? under.dataclass }, over.integerKeys);
  }

  /** The config with each value converted to its field's type. `known` is an origin that the caller names itself. */
  conform(config: Mapping, known?: string): Mapping {
    try {
      return this.conformed(config, TOP) as Mapping;
    } catch (error) {
      if (known === undefined || !messageOf(error).startsWith(`${known}: `)) throw error;
      throw new UsageError(messageOf(error).slice(known.length + 2));
    }
  }

  /** Hydra refuses an override within a frozen dataclass. */
  refuseFrozen(config: Mapping, path: Path): void {
    const above = path.map((_key, depth) => path.slice(0, depth).reduce(childOf, config as Node | undefined));
    const names = above.flatMap((node) => (node?.kind === "mapping" && node.dataclass) || []);
    const frozen = names.find((name) => this.named(name).frozen);
    if (frozen) throw new UsageError(`${frozen} is a frozen dataclass, so nothing in it can be overridden.`);
  }

  private conformed(node: Node, place: Place): Node {
    if (node.kind === "leaf") return conformedLeaf(node, place);
    const type = withoutOptional(place.type);
    const kinds = node.kind === "list" ? ["list"] : ["dict", "class"];
    if (type !== "any" && !(typeof type === "object" && kinds.some((kind) => kind in type))) {
      throw new UsageError(`${node.from}: ${place.field} takes ${describeType(place.type)}, not ${showNode(node)}.`);
    }
    if (node.kind === "list") {
      const items = node.items.map((item, index) => this.conformed(item, this.below(node, `${index}`, place)));
      return { ...node, items };
    }
    this.refuseUnrelated(node, classOf(type), place);
    const whole =
      node.dataclass || !classOf(type) ? node : (this.merge(undefined, node, PLAIN_RULES, place) as Mapping);
    if (this.checked.has(whole)) return whole;
    const entries = new Map(whole.entries);
    for (const [key, child] of whole.entries) {
      if (!isHydraNode(place, key)) entries.set(key, this.conformed(child, this.below(whole, key, place)));
    }
    const result = { ...whole, entries };
    if (result.dataclass) this.checked.add(result);
    return result;
  }

  private below(parent: Node, key: string, place: Place): Place {
    const path = childPath(place.path, key);
    if (parent.kind === "mapping" && parent.dataclass) {
      return { path, type: this.named(parent.dataclass).fields.get(key) ?? "any", field: `${parent.dataclass}.${key}` };
    }
    const type = withoutOptional(place.type);
    const item = typeof type === "string" ? "any" : "list" in type ? type.list : "dict" in type ? type.dict : "any";
    return { path, type: item, field: `an item of ${place.field}` };
  }

  private refuseUnrelated({ dataclass, from }: Mapping, wanted: string | undefined, { path }: Place): void {
    if (!dataclass || !wanted || dataclass === wanted || this.named(dataclass).bases.includes(wanted)) return;
    throw new UsageError(`${from}: ${path || "the config"} is a ${wanted}, and ${dataclass} is no subclass of that.`);
  }

  private named(name: string): Dataclass {
    return this.classes.get(name) as Dataclass;
  }
}

function conformedLeaf(leaf: Leaf, { type, field }: Place): Leaf {
  const { value } = leaf;
  if (type === "any" || value === MISSING) return leaf;
  if (typeof value === "function" || (typeof value === "string" && value.includes("${"))) {
    return { ...leaf, convert: (result) => (isScalar(result) ? convertScalar(result, type, field) : result) };
  }
  try {
    return { ...leaf, value: convertScalar(value, type, field), keeps: undefined };
  } catch (error) {
    throw new UsageError(`${leaf.from}: ${messageOf(error)}`);
  }
}

/** A late value is converted in the job, and OmegaConf does not check a list or a mapping behind a reference. */
function isScalar(value: unknown): value is Scalar {
  return value === null || typeof value !== "object" || value instanceof Float;
}

function classOf(type: FieldType): string | undefined {
  const required = withoutOptional(type);
  return typeof required === "object" && "class" in required ? required.class : undefined;
}

function isHydraNode({ path }: Place, key: string): boolean {
  return path === "" && key === "hydra";
}
