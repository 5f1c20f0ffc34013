import { isRecipeError, messageOf, UsageError } from "../base/errors.ts";
import { nearest, offer } from "../base/suggest.ts";
import { MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY_VALUES } from "./limits.ts";
import { fromLiteral } from "./literal.ts";
import { childPath, type Path, valueAt } from "./paths.ts";
import type { Problem, Setting } from "./problems.ts";
import { collectIntegerKeys } from "./python-keys.ts";
import { evaluateText, FOREIGN } from "./reference/evaluate.ts";
import { findLate, Late, toTemplates } from "./reference/late.ts";
import { type ConfigScope, callBuiltIn } from "./reference/resolvers.ts";
import { checkScalar, checkWhole } from "./schema/check.ts";
import { withDefaults } from "./schema/defaults.ts";
import { type Field, fieldAt } from "./schema/field.ts";
import { expectation } from "./schema/wording.ts";
import { recall, remember, type SettledValue } from "./settled.ts";
import { INVALID, Slot } from "./slot.ts";
import { childrenOf, DEFAULT, keysOf, type Leaf, type Node, rememberOrder, showNode } from "./tree.ts";
import { isRecord, MISSING, setKey, showValue } from "./values.ts";
import { lazyView } from "./view.ts";

export interface ResolveOptions {
  /** The section that an absolute path starts in, and the keys within it. */
  locate(path: Path): [Slot, Path];
  /** Whether `???` stays as written. */
  allowMissing: boolean;
  /** Whether a key may still change in the job, so that references to it must stay as written. */
  isOpen(slot: Slot): boolean;
  /** Calls a resolver that is not built in, or throws. */
  callOther(name: string, args: unknown[], source: string): unknown;
  /** Whether a reference at `slot` to a key that does not exist stays as written. If not, it is a problem. */
  keepsDangling(slot: Slot, message: string): boolean;
}

/** Far longer than any real chain of references, and short enough for the stack. */
const MAX_CHAIN = 500;

/** Resolves references and checks each value against its schema, on demand, and gathers every problem. */
export class Resolver {
  readonly problems: Problem[] = [];
  /** The keys that were left as `???`. */
  readonly missing: string[] = [];
  /** The keys that are integers in Python, by the resolved mapping that holds them. */
  readonly integerKeys = new Map<unknown, ReadonlySet<string>>();
  private readonly chain: Slot[] = [];
  private values = 0;

  constructor(private readonly options: ResolveOptions) {}

  resolve(slot: Slot): unknown {
    if (slot.state === "done") return slot.value;
    if (slot.state === "resolving") {
      const loop = [...this.chain.slice(this.chain.indexOf(slot)), slot].map((link) => link.path || "the whole config");
      throw new UsageError(`is part of a cycle of references: ${loop.join(" -> ")}.`);
    }
    if (this.chain.length > MAX_CHAIN) throw new UsageError(`ends a chain of over ${MAX_CHAIN} references.`);
    const known = this.recall(slot.written, slot.field, slot.depth);
    if (known) return Object.assign(slot, known, { state: "done" }).value;
    slot.state = "resolving";
    this.chain.push(slot);
    try {
      this.count(1);
      if (slot.depth > MAX_DEPTH) throw new UsageError(`${TOO_DEEP}.`);
      slot.value = slot.node.kind === "leaf" ? this.resolveLeaf(slot) : this.resolveContainer(slot);
    } catch (error) {
      if (this.values > MAX_VALUES) throw error;
      slot.value = INVALID;
      if (error !== INVALID) this.report(slot, isRecipeError(error) ? error.message : `threw: ${messageOf(error)}`);
    }
    slot.spoiled ||= slot.value === INVALID;
    slot.state = "done";
    this.chain.pop();
    if (!slot.varies && this.problems.length === 0) remember(slot);
    return slot.value;
  }

  /** A key's value and origin, for a message. */
  settingOf(slot: Slot): Setting {
    const { written, path } = slot;
    if (written.kind === "mapping") return { path: path || "the config", from: written.from };
    const value = slot.value === INVALID || slot.value === undefined ? slot.input : slot.value;
    const asWritten = showNode(written);
    const shown = value === undefined || (slot.spoiled && written.kind === "list") ? asWritten : showValue(value);
    const follows =
      written.kind === "leaf" && typeof written.value === "string" && ![asWritten, written.value].includes(shown);
    return { path, value: shown, from: follows ? `${written.from}, as ${written.value}` : written.from };
  }

  private report(slot: Slot, message: string): void {
    this.problems.push({ ...this.settingOf(slot), message });
  }

  private recall(node: Node, field: Field | undefined, depth: number): SettledValue | undefined {
    const known = recall(node, field, depth);
    if (known) this.count(known.size);
    return known;
  }

  private count(values: number): void {
    this.values += values;
    if (this.values > MAX_VALUES) throw new UsageError(`${TOO_MANY_VALUES}.`);
  }

  private resolveLeaf(slot: Slot): unknown {
    const { field, written } = slot;
    const origin = () => written.from;
    let value: unknown = (written as Leaf).value;
    slot.varies = typeof value === "function" || value === MISSING;
    if (typeof value === "function") {
      const [config] = this.options.locate([]);
      const result = value(lazyView(this, config, false), lazyView(this, config, true));
      if (result === undefined && (field?.optional ?? false)) return undefined;
      if (result === undefined) throw new UsageError("is a function that returned nothing.");
      if (Number.isNaN(result)) throw new UsageError("is a function that gave NaN. Does it read a misspelt key?");
      const node = fromLiteral(result, origin, [slot.path]);
      if (node.kind !== "leaf") return this.expand(slot, node);
      value = node.value;
    }
    if (value === MISSING) {
      if (!this.options.allowMissing) {
        throw new UsageError(`must be given a value, as in ${slot.path}=VALUE. --allow-missing keeps it as it is.`);
      }
      this.missing.push(slot.path);
      return new Late([MISSING], "foreign");
    }
    if (typeof value === "string" && value.includes("${")) value = evaluateText(value, this.scopeAt(slot));
    if (Array.isArray(value) || isRecord(value)) {
      if (field) return this.expand(slot, fromLiteral(toTemplates(value), origin));
      this.count(slot.size);
      if (isDeeperThan(value, MAX_DEPTH - slot.depth)) throw new UsageError(`${TOO_DEEP}.`);
      if (collectIntegerKeys(value, this.integerKeys)) slot.varies = true;
      return value;
    }
    slot.size = 1;
    const { convert } = written as Leaf;
    if (convert) value = convert(value);
    if (value === null && field?.optional && !field.fallback && !field.schema.safeParse(null).success) return undefined;
    slot.input = value;
    const checked = checkScalar(value, field, slot.root.key !== "");
    if (!field?.transforms) slot.input = checked;
    return checked;
  }

  private expand(slot: Slot, node: Node): unknown {
    slot.expansion = withDefaults(node, slot.field);
    slot.varies = true;
    slot.size = 1;
    return this.resolveContainer(slot);
  }

  private resolveContainer(slot: Slot): unknown {
    const { node, below } = slot;
    const field = fieldAt(slot.field, node);
    for (const one of [field, field?.outer]) {
      if (!one || one.takes.has("any") || one.takes.has(node.kind as "list" | "mapping")) continue;
      throw new UsageError(`must be ${expectation(one)}.`);
    }
    const value = (node.kind === "list" ? [] : {}) as Record<string, unknown>;
    const input = (node.kind === "list" ? [] : {}) as Record<string, unknown>;
    for (const [key, written] of childrenOf(node)) {
      if (!field && isConstant(written)) {
        setKey(value, key, written.value);
        slot.size++;
        this.count(1);
        continue;
      }
      if (!below.allows(key)) {
        this.report(slot.child(key) as Slot, `is not a known key. ${offer(key, below.keys)}`);
        continue;
      }
      const known = this.recall(written, fieldAt(below.of(key), written), slot.depth + 1);
      const child = known ?? (slot.child(key) as Slot);
      if (child instanceof Slot) this.resolve(child);
      slot.varies ||= child.varies;
      if (child.value === undefined && node.kind === "mapping") continue;
      setKey(value, key, child.value ?? null);
      if (field) setKey(input, key, child.input ?? child.value);
      slot.size += child.size;
      slot.spoiled ||= child.spoiled;
    }
    for (const key of below.keys) {
      const wanted = below.of(key);
      if (Object.hasOwn(value, key) || !wanted || wanted.optional) continue;
      const path = childPath(slot.path, key);
      const from = node.from === DEFAULT ? undefined : node.from;
      this.problems.push({ path, from, message: `is required. Give it ${expectation(wanted)}, as in ${path}=VALUE.` });
      setKey(value, key, INVALID);
      slot.spoiled = true;
    }
    if (node.kind === "mapping") rememberOrder(value, node);
    if (node.kind === "mapping" && node.integerKeys) {
      this.integerKeys.set(value, node.integerKeys);
      slot.varies = true;
    }
    if (!field || slot.spoiled) return value;
    slot.input = input;

    let result: unknown = value;
    for (const one of [field, field.outer]) {
      if (!one?.checksWhole) continue;
      const { issues, output } = checkWhole(input, node, one);
      for (const { path, message } of issues) {
        const place = path.map(String).reduce<Slot | undefined>((above, key) => above?.child(key), slot);
        if (place) this.report(place, message);
        else this.problems.push({ path: path.map(String).reduce(childPath, slot.path), from: node.from, message });
      }
      if (issues.some((issue) => issue.code !== "custom")) return INVALID;
      result = output ?? result;
    }
    return result;
  }

  /** What references mean when they are written at `slot`. */
  scopeAt(slot: Slot): ConfigScope {
    const scope: ConfigScope = {
      find: (dots, keys) => this.follow(slot, dots, keys, false),
      lookUp: (dots, keys) => this.follow(slot, dots, keys, true),
      keysAt: (dots, keys) => {
        slot.varies = true;
        const [start, rest] = this.startOf(slot, dots, keys);
        const node = rest.reduce<Slot | undefined>((above, key) => above?.child(key), start)?.node;
        return node?.kind === "mapping" ? keysOf(node) : undefined;
      },
      call: (name, args, source) => {
        const value = callBuiltIn(name, args, source, scope);
        if (value !== undefined) return value;
        slot.varies = true;
        return this.options.callOther(name, args, source);
      },
    };
    return scope;
  }

  /** Where a reference that is written at `from` begins, and the keys that lead on from there. */
  private startOf(from: Slot, dots: number, path: Path): [Slot | undefined, Path] {
    if (dots === 0) return this.options.locate(path);
    let slot: Slot | undefined = from;
    for (let up = 0; up < dots; up++) slot = slot?.parent;
    return [slot, path];
  }

  private follow(from: Slot, dots: number, path: Path, required: boolean): unknown {
    from.varies = true;
    const dangling = (reason: string): Late => {
      const message = `refers to ${".".repeat(dots)}${path.join(".")}, ${reason}`;
      if (this.options.keepsDangling(from, message)) return FOREIGN;
      throw new UsageError(message);
    };
    let [slot, keys] = this.startOf(from, dots, path);
    if (!slot) return dangling("which is above the top of the config.");

    for (; keys.length > 0 && slot.node.kind !== "leaf"; keys = keys.slice(1)) {
      const key = keys[0] as string;
      const child: Slot | undefined = slot.child(key);
      // OmegaConf's `oc.select` does not count from the end of a list, and gives its default.
      if (!required && (!child || (slot.node.kind === "list" && key.startsWith("-")))) return undefined;
      if (!child && slot.below.keys.includes(key)) {
        if (slot.below.of(key)?.optional) return null;
        throw INVALID;
      }
      if (!child) return dangling(`which does not exist. ${referenceAdvice(slot, keys)}`);
      slot = child;
    }
    if (!required && slot.node.kind === "leaf" && slot.node.value === MISSING) return undefined;
    const whole = this.resolve(slot);
    if (slot.spoiled) throw INVALID;
    if (from.parent && from.root.key === "" && this.options.isOpen(slot)) return FOREIGN;
    if (keys.length > 0 && whole instanceof Late && whole.kind === "foreign") return FOREIGN;
    const value = valueAt(whole ?? null, keys);
    if (value === undefined && required) return dangling(`but ${slot.path} has no such key.`);
    if (keys.length === 0 || (typeof value === "object" && !findLate(value))) from.size += slot.size;
    return value;
  }
}

function isDeeperThan(value: unknown, levels: number): boolean {
  if (!Array.isArray(value) && !isRecord(value)) return false;
  return levels < 0 || Object.values(value).some((item) => isDeeperThan(item, levels - 1));
}

/** Whether a value with no schema can be taken as it is, which most can. */
function isConstant(node: Node): node is Leaf {
  if (node.kind !== "leaf") return false;
  const { value } = node;
  if (typeof value === "string") return value !== MISSING && !value.includes("${");
  return typeof value === "number" ? Math.abs(value) <= Number.MAX_SAFE_INTEGER : typeof value !== "function";
}

/** The advice for a reference whose next key `slot` does not have. */
function referenceAdvice(slot: Slot, [key = "", ...rest]: Path): string {
  if (!slot.parent && rest.length === 0 && /^[A-Z][A-Z\d_]*$/.test(key)) {
    return `For the environment variable, write \${oc.env:${key}}, and for a literal \${, write \\\${.`;
  }
  const close = nearest(
    key,
    Array.from(childrenOf(slot.node), ([name]) => name),
  );
  return close ? `Did you mean ${[childPath(slot.path, close), ...rest].join(".")}?` : "For a literal ${, write \\${.";
}
