import { stringifyJson } from "../../config/json.ts";
import { isNumeric, numberText } from "../../config/values.ts";

/** Rows as CSV. Numbers keep every digit, undefined and null are empty, and no text can be taken for a formula. */
export function csv(rows: readonly (readonly unknown[])[]): string {
  return rows.map((row) => row.map(cell).join(",")).join("\n");
}

/** Column names for `names`. One that another column has already gets the prefix. */
export function apartFrom(taken: readonly string[], names: readonly string[], prefix: string): string[] {
  const free = (name: string): string => (taken.includes(name) || names.includes(name) ? free(prefix + name) : name);
  return names.map((name) => (taken.includes(name) ? free(name) : name));
}

function cell(value: unknown): string {
  if (value === undefined || value === null) return "";
  if (isNumeric(value)) return numberText(value);
  const text = typeof value === "string" ? value : stringifyJson(value);
  const inert = /^[=+\-@\t\r]/.test(text) ? `'${text}` : text;
  // Some spreadsheets also split at a semicolon or a tab.
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}
