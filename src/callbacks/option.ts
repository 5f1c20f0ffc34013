import * as z from "zod";
import type { Plan } from "../../schemas/plan.ts";
import { splitPath, valueAt } from "../config/paths.ts";

/** A number, or the dotted key that holds it in a user's own config, so that overrides reach the callback. */
export const numberOrKey = z.union([z.int(), z.string()]).optional();

export function readOption(option: number | string | undefined, plan: Plan): number | undefined {
  if (typeof option !== "string") return option;
  const value = valueAt(plan.config, splitPath(option.replace(/^\$\{(.*)\}$/, "$1")));
  if (typeof value === "number" || value === null) return value ?? undefined;
  throw new Error(`the callback's option names ${option}, where the config has no number`);
}
