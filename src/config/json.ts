import { Float, floatText, isInteger, isRecord, readNumber, toInteger } from "./values.ts";

const NEEDS_CARE = /"\$float"|(?<![\d.])\d{16,}(?![\d.eE])/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Reads our JSON: `{"$float": "nan"}` becomes a number, and an integer past 2^53 a bigint. */
export function parseJson(text: string): unknown {
  const plain: unknown = JSON.parse(text);
  if (!NEEDS_CARE.test(text)) return plain;
  const marked = text.replace(STRING_OR_NUMBER, (token) => (/^-?\d{16,}$/.test(token) ? `{"$int":"${token}"}` : token));
  return JSON.parse(marked, (_key, value: unknown) => {
    if (!isRecord(value) || Object.keys(value).length !== 1) return value;
    if (typeof value.$int === "string" && /^-?\d{16,}$/.test(value.$int)) return toInteger(value.$int);
    return typeof value.$float === "string" && /^(nan|-?inf)$/.test(value.$float) ? readNumber(value.$float) : value;
  });
}

/** Writes our JSON, in which floats stay floats, and bigints, infinities and NaN survive. */
export function stringifyJson(value: unknown, indent = 0): string {
  return write(value, indent > 0 ? "\n" : "", " ".repeat(indent), false);
}

/** One text for equal values, whatever the order of their keys. */
export function canonicalJson(value: unknown): string {
  return write(value, "", "", true);
}

function write(value: unknown, margin: string, step: string, sorted: boolean): string {
  if (typeof value === "string") return quote(value);
  if (isInteger(value) || typeof value === "boolean") return String(value);
  if (typeof value === "number" || value instanceof Float) {
    const text = floatText(Number(value));
    return Number.isFinite(Number(value)) ? text : `{"$float":${step && " "}"${text}"}`;
  }
  if (typeof value !== "object" || value === null || value instanceof Date) {
    return JSON.stringify(value) ?? "null";
  }
  const inner = margin + step;
  let body = "";
  if (Array.isArray(value)) {
    for (const item of value) body += (body && ",") + inner + write(item, inner, step, sorted);
    return body ? `[${body}${margin}]` : "[]";
  }
  const keys = Object.keys(value);
  for (const key of sorted ? keys.sort() : keys) {
    const item = (value as Record<string, unknown>)[key];
    if (item === undefined || typeof item === "function") continue;
    body += `${body && ","}${inner}${quote(key)}:${step && " "}${write(item, inner, step, sorted)}`;
  }
  return body ? `{${body}${margin}}` : "{}";
}

function quote(text: string): string {
  return /^[\w./:-]*$/.test(text) ? `"${text}"` : JSON.stringify(text);
}
