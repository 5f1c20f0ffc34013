import * as z from "zod";
import { UsageError } from "../../base/errors.ts";
import { childOf, type Kept, type Node } from "../tree.ts";

export type Kind = "any" | "text" | "integer" | "float" | "bigint" | "boolean" | "null" | "list" | "mapping";

/** What the compiler needs to know of a zod schema, with its wrappers and unions flattened. */
export interface Field {
  schema: z.ZodType;
  takes: Set<Kind>;
  /** The values of its enums and literals. */
  literals: unknown[];
  /** Its objects, records, arrays and tuples. */
  containers: Container[];
  optional: boolean;
  /** The default, which may be a reference or a function of the config. */
  fallback?: { value: unknown };
  description?: string;
  impact?: string;
  /** Whether checking each child leaves something to check: a refinement, a length, a choice among alternatives. */
  checksWhole: boolean;
  transforms: boolean;
  /** For a builder's node, what the schema around it says of the same place. */
  outer?: Field | undefined;
}

type Container = z.core.$ZodObjectDef | z.core.$ZodRecordDef | z.core.$ZodArrayDef | z.core.$ZodTupleDef;

/** The keys that `instantiate` reads, which no builder's schema has to declare. */
export const INSTANTIATION_KEYS = ["_target_", "_partial_", "_args_", "_recursive_", "_convert_"];

const fields = new WeakMap<z.core.$ZodType, Field>();

export function fieldOf(schema: z.core.$ZodType): Field {
  let field = fields.get(schema);
  if (!field) {
    const blank = { literals: [], containers: [], optional: false, checksWhole: false, transforms: false };
    field = { schema: schema as z.ZodType, takes: new Set(), ...blank };
    absorb(field, schema);
    fields.set(schema, field);
  }
  return field;
}

function absorb(field: Field, schema: z.core.$ZodType): void {
  const { def } = (schema as z.core.$ZodTypes)._zod ?? notASchema("a part");
  const meta = z.globalRegistry.get(schema);
  field.description ??= meta?.description;
  field.impact ??= meta?.impact as string | undefined;
  if (meta?.follows !== undefined) field.fallback ??= { value: meta.follows };
  field.checksWhole ||=
    Boolean(def.checks?.length) || ["union", "intersection", "tuple", "record", "pipe"].includes(def.type);
  field.transforms ||= def.type === "pipe";
  field.optional ||= def.type === "optional";
  if (def.type === "default" || def.type === "prefault") field.fallback ??= { value: def.defaultValue };

  if ("innerType" in def) {
    if (def.type === "nullable") field.takes.add("null");
    absorb(field, def.innerType);
    if (def.type === "nonoptional") field.optional = false;
  } else if (def.type === "pipe") absorb(field, def.in._zod.def.type === "transform" ? z.unknown() : def.in);
  else if (def.type === "lazy") absorb(field, def.getter());
  else if (def.type === "intersection") absorb(field, joined(def.left, def.right));
  else if (def.type === "union") for (const option of def.options) absorb(field, option);
  else if (def.type === "literal" || def.type === "enum") field.literals.push(...(schema._zod.values ?? []));
  else if (def.type === "number") field.takes.add(isIntegral(def) ? "integer" : "float");
  else if (def.type === "string" || def.type === "template_literal") field.takes.add("text");
  else if (def.type === "bigint" || def.type === "boolean" || def.type === "null") field.takes.add(def.type);
  else if (def.type === "object" || def.type === "record" || def.type === "array" || def.type === "tuple") {
    field.takes.add(def.type === "object" || def.type === "record" ? "mapping" : "list");
    field.containers.push(def);
  } else if (def.type !== "undefined" && def.type !== "never") {
    field.takes.add("any");
    field.optional ||= def.type === "any" || def.type === "unknown";
    field.checksWhole ||= def.type !== "any" && def.type !== "unknown";
  }
}

function notASchema(what: string): never {
  throw new UsageError(`${what} of a schema is not a zod type. Write it as a call, such as z.int().default(1).`);
}

/** Two objects as one. Of any other intersection, the left side says enough about the type. */
function joined(left: z.core.$ZodType, right: z.core.$ZodType): z.core.$ZodType {
  const [a, b] = [left, right].map((side) => fieldOf(side).containers[0]);
  return a?.type === "object" && b?.type === "object" ? z.object({ ...a.shape, ...b.shape }) : left;
}

/** `z.int()` has its format itself, and `z.number().int()` in a check. */
function isIntegral(def: z.core.$ZodNumberDef): boolean {
  const definitions = [def, ...(def.checks ?? []).map((check) => check._zod.def)];
  return definitions.some((one) => "format" in one && String(one.format).includes("int"));
}

const kept: Partial<Record<Kept, Field>> = {};

/** What an override may put in the place of a TypeScript literal that has no schema. */
export function keptField(kind: Kept): Field {
  kept[kind] ??= fieldOf({ number: z.number, text: z.string, boolean: z.boolean }[kind]().nullable());
  return kept[kind];
}

const pairs = new WeakMap<Field, WeakMap<Field, Field>>();

function within(own: Field | undefined, outer: Field | undefined): Field | undefined {
  if (!own || !outer || own === outer || own.outer === outer) return own ?? outer;
  const known = pairs.get(own) ?? new WeakMap<Field, Field>();
  const both = known.get(outer) ?? {
    ...own,
    outer,
    fallback: own.fallback ?? outer.fallback,
    description: own.description ?? outer.description,
    impact: own.impact ?? outer.impact,
  };
  pairs.set(own, known.set(outer, both));
  return both;
}

/** The field of a node, given the one that its place has. */
export function fieldAt(field: Field | undefined, node: Node): Field | undefined {
  const own = node.kind === "mapping" && node.schema ? fieldOf(node.schema) : undefined;
  return own && field?.outer && field.schema === own.schema ? field : within(own, field);
}

/** What the schemas say of one node's children. */
export interface FieldsBelow {
  /** The keys that are declared by name. */
  keys: readonly string[];
  of(key: string): Field | undefined;
  allows(key: string): boolean;
}

const UNTYPED: FieldsBelow = { keys: [], of: () => undefined, allows: () => true };

export function fieldsBelow(place: Field | undefined, node: Node): FieldsBelow {
  const field = fieldAt(place, node);
  if (!field) return UNTYPED;
  const own = childFields(containerFor(field, node));
  const outer = field.outer ? childFields(containerFor(field.outer, node)) : UNTYPED;
  if (outer === UNTYPED || outer === own) return own;
  if (own === UNTYPED) return outer;
  return {
    keys: own.keys,
    of: (key) => within(own.of(key), outer.of(key)),
    allows: (key) => own.allows(key) && outer.allows(key),
  };
}

/** Among a union's alternatives, the one that the node is meant as, if that is clear. */
export function containerFor(field: Field, node: Node): Container | undefined {
  const wanted = node.kind === "list" ? ["array", "tuple"] : ["object", "record"];
  const candidates = field.containers.filter(({ type }) => wanted.includes(type));
  if (candidates.length <= 1) return candidates[0];
  const tagged = candidates.filter((candidate) => {
    const tags = Object.entries(candidate.type === "object" ? candidate.shape : {});
    return tags.every(([key, schema]) => {
      const { literals, takes } = fieldOf(schema);
      const child = childOf(node, key);
      return literals.length === 0 || takes.size > 0 || child?.kind !== "leaf" || literals.includes(child.value);
    });
  });
  if (tagged.length <= 1 || node.kind !== "mapping") return tagged.length === 1 ? tagged[0] : undefined;
  const strangers = tagged.map((candidate) =>
    [...node.entries.keys()].filter((key) => !childFields(candidate).allows(key)),
  );
  const fewest = Math.min(...strangers.map(({ length }) => length));
  const closest = tagged.filter((_candidate, index) => strangers[index]?.length === fewest);
  // Where none fits, zod would still accept one and strip the keys that it does not know.
  return closest.length === 1 || fewest > 0 ? closest[0] : undefined;
}

const children = new WeakMap<Container, FieldsBelow>();

function childFields(container: Container | undefined): FieldsBelow {
  if (!container) return UNTYPED;
  const known = children.get(container) ?? readChildFields(container);
  children.set(container, known);
  return known;
}

function readChildFields(container: Container): FieldsBelow {
  if (container.type === "array") return { ...UNTYPED, of: () => fieldOf(container.element) };
  if (container.type === "record") return { ...UNTYPED, of: () => fieldOf(container.valueType) };
  const named = new Map(Object.entries(container.type === "tuple" ? container.items : container.shape));
  for (const [key, schema] of named) if (!schema?._zod) notASchema(`the key ${key}`);
  const others = container.type === "tuple" ? container.rest : container.catchall;
  const rest = others && others._zod.def.type !== "never" ? others : undefined;
  return {
    keys: container.type === "tuple" ? [] : [...named.keys()],
    of(key) {
      const schema = named.get(key) ?? (INSTANTIATION_KEYS.includes(key) ? undefined : rest);
      return schema && fieldOf(schema);
    },
    // A plain z.object would drop an unknown key silently, so it is as strict here as z.strictObject.
    allows: (key) => container.type === "tuple" || !!rest || named.has(key) || INSTANTIATION_KEYS.includes(key),
  };
}
