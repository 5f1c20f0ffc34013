import { isRecipeError } from "../../base/errors.ts";
import { parseOverride } from "../../config/override/parse.ts";
import { isSweep, untypedValue } from "../../config/override/written.ts";
import type { Value } from "../../config/values.ts";
import type { RunFolder } from "../store/folder.ts";

export interface SweptValue {
  /** As it was typed. */
  text: string;
  value: Value;
}

/** The key or the group that an override names. */
export function keyOf(override: string): string {
  return override.replace(/^[+~]*|=.*/gs, "");
}

/** What a sweep chose for this run, by key. */
export function sweptValues({ record }: RunFolder): Map<string, SweptValue> {
  return new Map(record.sweep?.varied.map((override) => [keyOf(override), valueIn(override)]));
}

/** Every key that was swept for any of these, in the order of the command line. */
export function sweptKeys(all: readonly Map<string, SweptValue>[]): string[] {
  return [...new Set(all.flatMap((values) => [...values.keys()]))];
}

function valueIn(override: string): SweptValue {
  const text = override.slice(override.indexOf("=") + 1);
  try {
    const { value } = parseOverride(override);
    return { text, value: value && !isSweep(value) ? untypedValue(value) : text };
  } catch (error) {
    // One edited record must not hide the other runs.
    if (isRecipeError(error)) return { text, value: text };
    throw error;
  }
}
