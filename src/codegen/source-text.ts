import { Float } from "../config/values.ts";

export const LINE_WIDTH = 120;

export function isIdentifier(name: string): boolean {
  return /^[\p{ID_Start}_$][\p{ID_Continue}$]*$/u.test(name);
}

/** A key in an object literal, where a bare or quoted `__proto__` would set the prototype. */
export function keyText(key: string): string {
  if (key === "__proto__") return '["__proto__"]';
  return isIdentifier(key) ? key : JSON.stringify(key);
}

export function scalarText(value: unknown): string {
  if (value instanceof Float) return `float(${scalarText(value.value)})`;
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value !== "number") return JSON.stringify(value);
  if (Object.is(value, -0)) return "-0";
  const size = Math.abs(value);
  return size > 0 && (size < 1e-3 || size >= 1e16) ? value.toExponential().replace("+", "") : String(value);
}

/** Items between brackets: on one line if that takes at most `room` columns, else one to a line. */
export function bracketed(open: string, items: readonly string[], close: string, room: number): string {
  const pad = open.endsWith("{") && items.length > 0 ? " " : "";
  const line = `${open}${pad}${items.join(", ")}${pad}${close}`;
  if (items.length === 0 || (line.length <= room && !line.includes("\n"))) return line;
  return `${open}\n${items.map((item) => `${indented(item)},\n`).join("")}${close}`;
}

/** A doc comment in which `text` can neither end the comment nor start a tag. */
export function docComment(text: string, defaultValue?: string): string {
  const inert = (raw: string) =>
    raw
      .replace(/[\s\p{Cc}]+/gu, " ")
      .replaceAll("*/", "*\\/")
      .replace(/(?<!\w)@/g, "\\@");
  const lines = [...(inert(text).match(/\S.{0,109}(?= |$)|\S+/g) ?? [])];
  if (defaultValue !== undefined) lines.push(`@default ${inert(defaultValue)}`);
  if (lines.length <= 1) return lines.map((line) => `/** ${line} */\n`).join("");
  return `/**\n${lines.map((line) => ` * ${line}\n`).join("")} */\n`;
}

function indented(text: string): string {
  return text.replace(/(^|\n)/g, "$1  ");
}
