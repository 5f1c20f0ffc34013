import { UsageError } from "../../base/errors.ts";
import type { Written } from "../override/written.ts";
import { isNumeric, MISSING, readNumber, type Scalar } from "../values.ts";
import { type Field, keptField } from "./field.ts";

interface Hints {
  /** The key held true or false, so `no` means false and not the text, which Python would take as true. */
  wasFlag?: boolean;
  /** The launcher's free-form values become text again, so `1.10` must not turn into `1.1`. */
  inLauncher?: boolean;
}

/** An override's text as the type of its key. What does not fit is left for the schema to refuse. */
export function readAs(written: Written, field: Field | undefined, hints: Hints = {}): Scalar {
  const value = written.kind === "scalar" ? convert(written.value, written.bare, field, hints) : undefined;
  const kind = (["number", "text", "boolean"] as const).find((name) => field === keptField(name));
  const fits = kind === "number" ? isNumeric(value) : typeof value === (kind === "text" ? "string" : "boolean");
  if (value !== undefined && (!kind || isOpen(value) || fits)) return value;
  const wanted = { number: "a number", text: "text, which may need quotes", boolean: "true or false" };
  throw new UsageError(`this key holds ${wanted[kind ?? "text"]}, so it cannot be ${written.source || "empty"}.`);
}

/** Whether a value may stand in the place of any kind. */
export function isOpen(value: Scalar): boolean {
  return value === null || value === MISSING || (typeof value === "string" && value.includes("${"));
}

function convert(value: Scalar, bare: string | undefined, field: Field | undefined, hints: Hints): Scalar {
  const text = bare ?? (typeof value === "string" ? value : undefined);
  if (text === undefined) return value;
  const flag = /^(true|yes|on)$/i.test(text) ? true : /^(false|no|off)$/i.test(text) ? false : undefined;
  if (!field || field.takes.has("any")) {
    if (bare === "~") throw new UsageError("~ is ambiguous. Write null for no value, or '~' in quotes for the text.");
    return hints.wasFlag && bare !== undefined ? (flag ?? value) : value;
  }
  const { takes, literals } = field;
  const has = (type: string): boolean => literals.some((literal) => typeof literal === type);
  const takesNumber = takes.has("integer") || takes.has("float") || takes.has("bigint") || has("number");
  const takesFlag = takes.has("boolean") || has("boolean");
  if (literals.includes(text)) return text;
  if (value === null && (takes.has("null") || field.optional || !takes.has("text"))) return null;
  if (takes.has("text")) {
    if (isNumeric(value) && takesNumber) return hints.inLauncher && String(Number(value)) !== text ? text : value;
    return typeof value === "boolean" && takesFlag ? value : text;
  }
  const number = takesNumber ? readNumber(text) : undefined;
  return number ?? (takesFlag ? (flag ?? (text === "1" ? true : text === "0" ? false : value)) : value);
}
