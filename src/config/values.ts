import { pythonKeys } from "./python-keys.ts";

/** A float whose value is whole, such as `1.0`. Every other float is a plain number. */
export class Float {
  constructor(readonly value: number) {}

  valueOf(): number {
    return this.value;
  }

  toJSON(): number {
    return this.value;
  }

  toString(): string {
    return floatText(this.value);
  }
}

export type Scalar = null | boolean | string | number | bigint | Float;
export type Value = Scalar | Value[] | { [key: string]: Value };

/** Hydra's mark for a value that must still be given. */
export const MISSING = "???";

export function toFloat(value: number): number | Float {
  return Number.isInteger(value) ? new Float(value) : value;
}

/** A plain number where that is exact, else a bigint. */
export function toInteger(digits: string | bigint): number | bigint {
  const exact = BigInt(digits);
  return Number.isSafeInteger(Number(exact)) ? Number(exact) : exact;
}

export function isNumeric(value: unknown): value is number | bigint | Float {
  return typeof value === "number" || typeof value === "bigint" || value instanceof Float;
}

export function isInteger(value: unknown): value is number | bigint {
  return Number.isSafeInteger(value) || typeof value === "bigint";
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Assigns, taking `__proto__` as a key like any other. */
export function setKey<T>(record: Record<string, T>, key: string, value: T): void {
  if (key !== "__proto__") record[key] = value;
  else Object.defineProperty(record, key, { value, enumerable: true, writable: true, configurable: true });
}

/** A copy of nested lists and records, with everything else passed through `change`. `path` is reused between calls. */
export function mapLeaves(
  value: unknown,
  change: (leaf: unknown, path: readonly string[]) => unknown,
  path: string[] = [],
): unknown {
  if (!Array.isArray(value) && !isRecord(value)) return change(value, path);
  // A spread is several times faster than adding keys one by one, and it keeps `__proto__` an ordinary key.
  const copy = (Array.isArray(value) ? [...value] : { ...value }) as Record<string, unknown>;
  for (const key of Object.keys(copy)) {
    const item = copy[key];
    path.push(key);
    const changed = mapLeaves(item, change, path);
    path.pop();
    if (!Object.is(changed, item)) copy[key] = changed;
  }
  return copy;
}

export function withoutFloats(value: unknown): unknown {
  return mapLeaves(value, (leaf) => (leaf instanceof Float ? leaf.value : leaf));
}

/** A float as Python prints it, which is also valid JSON when it is finite. */
export function floatText(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-inf";
  if (value === 0) return Object.is(value, -0) ? "-0.0" : "0.0";
  const size = Math.abs(value);
  if (size < 1e-4 || size >= 1e16) return value.toExponential().replace(/e([+-])(\d)$/, "e$10$2");
  return Number.isInteger(value) ? `${value}.0` : String(value);
}

export function numberText(value: number | bigint | Float): string {
  return isInteger(value) ? String(value) : floatText(Number(value));
}

const DIGITS = String.raw`\d(?:_?\d)*`;
const WHOLE = String.raw`(?:0|[1-9](?:_?\d)*)`;
const INTEGER = new RegExp(`^[+-]?${WHOLE}$`);
const FLOAT = new RegExp(String.raw`^[+-]?(?:${WHOLE}\.?|${WHOLE}?\.${DIGITS})(?:e[+-]?${DIGITS})?$`, "i");

/** Unquoted text as Hydra and OmegaConf read it where no type is known. */
export function readScalar(text: string): Scalar {
  if (INTEGER.test(text)) return toInteger(text.replaceAll("_", ""));
  if (FLOAT.test(text)) return toFloat(Number(text.replaceAll("_", "")));
  if (/^[+-]?nan$/i.test(text)) return Number.NaN;
  if (/^[+-]?inf$/i.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  if (/^(true|false)$/i.test(text)) return text.length === 4;
  return /^null$/i.test(text) ? null : text;
}

/** Text that must be a number, which may then have leading zeros too. */
export function readNumber(text: string): number | bigint | Float | undefined {
  const value = readScalar(text.trim().replace(/^([+-]?)0+(?=\d)/, "$1"));
  return isNumeric(value) ? value : undefined;
}

/** A value on one line, for people: JSON's notation, with floats as floats. */
export function showValue(value: unknown): string {
  if (isNumeric(value)) return numberText(value);
  if (Array.isArray(value)) return `[${value.map(showValue).join(", ")}]`;
  if (!isRecord(value)) return typeof value === "string" ? JSON.stringify(value) : String(value);
  const entries = Object.entries(value).map(([key, item]) => `${key}: ${showValue(item)}`);
  return `{${entries.join(", ")}}`;
}

/** What Python's `str` gives, which is how OmegaConf writes a value into text. */
export function pythonText(value: unknown, nested = false): string {
  if (typeof value === "string") return nested ? pythonQuoted(value) : value;
  if (isNumeric(value)) return numberText(value);
  if (Array.isArray(value)) return `[${value.map((item) => pythonText(item, true)).join(", ")}]`;
  if (!isRecord(value)) return value === null ? "None" : value ? "True" : "False";
  const entries = pythonKeys(value).map((key) => `${pythonText(key, true)}: ${pythonText(value[String(key)], true)}`);
  return `{${entries.join(", ")}}`;
}

function pythonQuoted(text: string): string {
  const json = JSON.stringify(text);
  if (text.includes("'") && !text.includes('"')) return json;
  return `'${json.slice(1, -1).replaceAll('\\"', '"').replaceAll("'", "\\'")}'`;
}
