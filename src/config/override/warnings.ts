import { isRecipeError } from "../../base/errors.ts";
import { parseOverride } from "./parse.ts";
import type { Sweep, Written } from "./written.ts";

/** Warns of `lr==1e-3`. Hydra refuses it, and here it is text, since `=` needs no quotes elsewhere in a value. */
export function overrideWarnings(text: string): string[] {
  if (text.indexOf("=") === text.lastIndexOf("=")) return [];
  try {
    return startingWithEquals(parseOverride(text).value).map(
      (source) => `${text} gives the text "${source}". Is one = too many? If that text is meant, put it in quotes.`,
    );
  } catch (error) {
    // Compiling reports a malformed override, together with all other problems.
    if (isRecipeError(error)) return [];
    throw error;
  }
}

function startingWithEquals(value: Written | Sweep | undefined): string[] {
  if (value?.kind === "scalar") return value.source.startsWith("=") ? [value.source] : [];
  if (value?.kind === "list") return value.items.flatMap(startingWithEquals);
  if (value?.kind === "sweep") return value.options.flatMap(startingWithEquals);
  return value?.kind === "dict" ? [...value.entries.values()].flatMap(startingWithEquals) : [];
}
