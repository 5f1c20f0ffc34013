import * as z from "zod";
import { UsageError } from "../../base/errors.ts";
import { offer } from "../../base/suggest.ts";
import { fromLiteral } from "../literal.ts";
import { type Path, valueAt } from "../paths.ts";
import { Late } from "../reference/late.ts";
import { childrenOf, type Node } from "../tree.ts";
import { Float, isInteger, isNumeric, isRecord, mapLeaves, setKey, toFloat, toInteger } from "../values.ts";
import { containerFor, type Field, fieldOf, fieldsBelow, INSTANTIATION_KEYS } from "./field.ts";
import { expectation, wordIssue } from "./wording.ts";

/** A single value as its field wants it: `1` becomes `1.0` for a float, and `1e3` becomes `1000` for an integer. */
export function checkScalar(value: unknown, field: Field | undefined, strictlyEarly: boolean): unknown {
  if (!field || (field.takes.has("any") && !field.checksWhole)) return checkUntyped(value, field, strictlyEarly);
  if (value instanceof Late) {
    const isFree = field.takes.has("text") || field.takes.has("any") || value.kind !== "text";
    if (strictlyEarly ? field.schema.safeParse(String(value)).success : isFree) return value;
    const advice = strictlyEarly ? "" : " A late value is text, unless it is wrapped as ${oc.decode:...}.";
    throw new UsageError(`cannot be late: it is checked at compile time, and must be ${expectation(field)}.${advice}`);
  }
  const { takes } = field;
  const plain = value instanceof Float ? value.value : value;
  const isWhole = typeof plain === "bigint" || Number.isInteger(plain);
  const input = isWhole && takes.has("bigint") ? BigInt(plain as number) : takes.has("float") ? widen(plain) : plain;
  const output = parse(input, field);
  if (field.outer) parse(input, field.outer);
  if (output !== input || !isNumeric(output)) return typeof output === "bigint" ? toInteger(output) : output;
  if (typeof output === "bigint") return toInteger(output);
  // A union that takes both kinds, or text too, keeps the number as it was written.
  if (takes.has("float") && !takes.has("integer") && !takes.has("text")) return toFloat(Number(output));
  return takes.has("float") || takes.has("any") ? value : output;
}

function checkUntyped(value: unknown, field: Field | undefined, strictlyEarly: boolean): unknown {
  if (
    typeof value === "number" &&
    Number.isInteger(value) &&
    !Number.isSafeInteger(value) &&
    Number(value.toPrecision(15)) !== value
  ) {
    throw new UsageError("is past 2^53, where JavaScript rounds. Write an integer as 123n, or a float as float(...).");
  }
  return field?.outer ? checkScalar(value, field.outer, strictlyEarly) : value;
}

/** An integer past 2^53 as a float, if that loses nothing. */
function widen(value: unknown): unknown {
  return typeof value === "bigint" && Number.isFinite(Number(value)) && BigInt(Number(value)) === value
    ? Number(value)
    : value;
}

function parse(input: unknown, field: Field): unknown {
  const result = field.schema.safeParse(input);
  if (result.success) return result.data;
  throw new UsageError(
    issuesOf(input, field)
      .map((issue) => issue.message)
      .join("\n"),
  );
}

function issuesOf(input: unknown, field: Field): z.core.$ZodIssue[] {
  const issues = field.schema.safeParse(input, { error: (issue) => wordIssue(issue, field) }).error?.issues ?? [];
  // Where only one of a union's alternatives is of the right type, its complaint is the useful one.
  return issues.flatMap((issue) => {
    const isOtherType = ({ code, path }: z.core.$ZodIssue) => !path.length && /^invalid_(type|value)$/.test(code);
    const close = issue.code === "invalid_union" ? issue.errors.filter((errors) => !errors.some(isOtherType)) : [];
    return close.length === 1
      ? (close[0] ?? []).map((one) => ({ ...one, path: [...issue.path, ...one.path] }))
      : [issue];
  });
}

/** Checks a list or a mapping whose children are all valid: its length, its refinements, its transforms. */
export function checkWhole(value: unknown, node: Node, field: Field): { issues: z.core.$ZodIssue[]; output?: unknown } {
  const originals = new Map<unknown, unknown>();
  const plain = mapLeaves(value, (leaf) => {
    const simple = leaf instanceof Late ? String(leaf) : leaf instanceof Float ? leaf.value : leaf;
    originals.set(simple, leaf);
    return simple;
  });
  const isForInstantiate = (issue: z.core.$ZodIssue) =>
    issue.code === "unrecognized_keys" && issue.keys.every((key) => INSTANTIATION_KEYS.includes(key));
  // zod skips refinements after an unknown key, so the keys that only `instantiate` reads are taken out.
  const first = issuesOf(plain, field);
  for (const issue of first.filter(isForInstantiate)) {
    const holder = valueAt(plain, issue.path.map(String)) as Record<string, unknown>;
    for (const key of (issue as z.core.$ZodIssueUnrecognizedKeys).keys) delete holder[key];
  }
  const issues = (first.some(isForInstantiate) ? issuesOf(plain, field) : first).filter((issue) => {
    const found = valueAt(value, issue.path.map(String));
    // Each child has passed already, some as a bigint and some by being late.
    return (
      !(found instanceof Late) && !(containerFor(field, node) && isInteger(found) && issue.code === "invalid_type")
    );
  });
  if (issues.length === 0) issues.push(...strippedAfterPreprocess(plain, field.schema));
  if (issues.length > 0 || !field.transforms) return { issues };
  const output = field.schema.safeParse(plain).data;
  // Whatever the transform only kept or moved is still a float, or still late.
  const kept = mapLeaves(
    output,
    (leaf, path) => (valueAt(plain, path) === leaf ? valueAt(value, path) : originals.get(leaf)) ?? leaf,
  );
  if (isRecord(kept) && isRecord(value)) {
    for (const key of INSTANTIATION_KEYS) if (key in value) setKey(kept, key, value[key]);
  }
  return { issues, output: kept };
}

/** What `z.preprocess` hands on is known only now, and a `z.object` after it would strip unknown keys in silence. */
function strippedAfterPreprocess(input: unknown, schema: z.core.$ZodType): z.core.$ZodIssue[] {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  if ("innerType" in def) return strippedAfterPreprocess(input, def.innerType);
  if (def.type !== "pipe") return [];
  if (def.in._zod.def.type !== "transform") return strippedAfterPreprocess(input, def.in);
  return unknownKeys(
    fromLiteral(z.parse(def.in, input) ?? null, () => "z.preprocess"),
    fieldOf(def.out),
    [],
  );
}

function unknownKeys(node: Node, field: Field | undefined, above: Path): z.core.$ZodIssue[] {
  const below = fieldsBelow(field, node);
  return [...childrenOf(node)].flatMap(([key, child]) => {
    const path = [...above, key];
    if (below.allows(key)) return unknownKeys(child, below.of(key), path);
    return { code: "custom", path, message: `is not a known key. ${offer(key, below.keys)}` };
  });
}
