import { isNumeric, numberText, type Scalar, setKey, type Value } from "../values.ts";

/** A value in an override. `source` reads back as the same value. */
export type Written =
  | WrittenScalar
  | { kind: "list"; items: Written[]; source: string }
  | { kind: "dict"; entries: Map<string, Written>; source: string };

export interface WrittenScalar {
  kind: "scalar";
  /** As Hydra reads it. */
  value: Scalar;
  /** As typed, if it had no quotes, for a schema to read as its own type. */
  bare?: string;
  source: string;
}

export type Sweep =
  | { kind: "sweep"; options: Written[]; isRange?: boolean; steps?: Steps }
  | { kind: "glob"; include: string[]; exclude: string[] }
  | { kind: "interval"; low: number; high: number; isInteger: boolean; isLog: boolean };

/** What `range()` was given, for as long as its values keep their order and their type. */
export interface Steps {
  start: number;
  stop: number;
  step: number;
  isInteger: boolean;
}

export function isSweep(value: Written | Sweep | undefined): value is Sweep {
  return value?.kind === "sweep" || value?.kind === "glob" || value?.kind === "interval";
}

/** A value as an override would write it. */
export function toWritten(value: Value): Written {
  if (Array.isArray(value)) return writtenList(value.map(toWritten));
  if (typeof value === "string") return { kind: "scalar", value, source: quoted(value) };
  if (isNumeric(value)) return { kind: "scalar", value, source: numberText(value) };
  if (value === null || typeof value === "boolean") return { kind: "scalar", value, source: String(value) };
  return writtenDict(new Map(Object.entries(value).map(([key, item]) => [key, toWritten(item)])));
}

/** A group's option as an override would name it. */
export function optionText(name: string): string {
  return /^[\w./-]+$/.test(name) && !/^null$/i.test(name) ? name : quoted(name);
}

export function writtenList(items: Written[]): Written {
  return { kind: "list", items, source: `[${items.map((item) => item.source).join(",")}]` };
}

export function writtenDict(entries: Map<string, Written>): Written {
  const pairs = [...entries].map(([key, item]) => `${/^[\w.-]+$/.test(key) ? key : quoted(key)}:${item.source}`);
  return { kind: "dict", entries, source: `{${pairs.join(",")}}` };
}

export function untypedValue(written: Written): Value {
  if (written.kind === "scalar") return written.value;
  if (written.kind === "list") return written.items.map(untypedValue);
  const record: Record<string, Value> = {};
  for (const [key, item] of written.entries) setKey(record, key, untypedValue(item));
  return record;
}

function quoted(text: string): string {
  return `'${text.replace(/(\\*)('|$)/g, (_all, slashes, quote) => slashes + slashes + (quote && "\\'"))}'`;
}
