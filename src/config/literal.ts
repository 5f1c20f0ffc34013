import type * as z from "zod";
import { UsageError } from "../base/errors.ts";
import { MAX_DEPTH, TOO_DEEP } from "./limits.ts";
import { type Path, pathText } from "./paths.ts";
import type { Computed, Kept, Node } from "./tree.ts";
import { isNumeric, isRecord, MISSING, type Scalar, toInteger } from "./values.ts";

/** Marks a builder, and the object that it returns. It survives a spread. */
export const builderMark = Symbol.for("recipe-run.builder");

export interface BuilderMark {
  schema: z.ZodType;
  origin(path: Path): string;
}

/** A value written in TypeScript as a tree. `origin` gives the file and line of each path within it. */
export function fromLiteral(value: unknown, origin: (path: Path) => string, path: Path = [], depth = 0): Node {
  const from = origin(path);
  if (depth > MAX_DEPTH) throw new UsageError(`${from}: ${TOO_DEEP}. Does an object contain itself?`);
  if (Array.isArray(value)) {
    const items = Array.from(value, (item, index) => fromLiteral(item, origin, [...path, String(index)], depth + 1));
    return { kind: "list", items, from, isLiteral: true };
  }
  if (isRecord(value)) {
    const mark = Reflect.get(value, builderMark) as BuilderMark | undefined;
    const entries = new Map<string, Node>();
    for (const [key, item] of Object.entries(value)) {
      if (item === undefined) continue;
      entries.set(key, fromLiteral(item, mark?.origin ?? origin, mark ? [key] : [...path, key], depth + 1));
    }
    return { kind: "mapping", entries, from, schema: mark?.schema, isLiteral: true };
  }
  if (typeof value === "function" && builderMark in value) {
    throw new UsageError(`${from}: ${pathText(path)} is a builder that was not called. Add () after its name.`);
  }
  const keeps = kindOf(value);
  if (keeps === undefined && value !== null && typeof value !== "function" && typeof value !== "string") {
    const what = value === undefined ? "undefined" : `a ${Object(value).constructor?.name}`;
    const allowed = "numbers, text, booleans, null, lists, plain objects and functions of the config";
    throw new UsageError(`${from}: ${pathText(path) || "the value"} is ${what}. A config holds only ${allowed}.`);
  }
  const scalar = typeof value === "bigint" ? toInteger(value) : (value as Scalar | Computed);
  return { kind: "leaf", value: scalar, from, keeps };
}

function kindOf(value: unknown): Kept | undefined {
  if (isNumeric(value)) return "number";
  if (typeof value === "boolean") return "boolean";
  // A lone reference may stand for a value of any kind.
  return typeof value === "string" && value !== MISSING && !/^\$\{.*\}$/s.test(value) ? "text" : undefined;
}
