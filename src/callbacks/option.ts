import * as z from "zod";
import type { Plan } from "../../schemas/plan.ts";
import { offer } from "../base/suggest.ts";
import { pathText, splitPath, valueAt } from "../config/paths.ts";
import { isRecord } from "../config/values.ts";
import type { Callback } from "../recipe/callback.ts";
import type { RuleProblem } from "../recipe/types.ts";

/** A number, or the dotted key that holds it in a user's own config, so that overrides reach the callback. */
export const numberOrKey = z.union([z.int(), z.string()]).optional();

export function readOption(option: number | string | undefined, plan: Plan): number | undefined {
  if (typeof option !== "string") return option;
  const value = valueAt(plan.config, pathOf(option));
  if (typeof value === "number" || value === null) return value ?? undefined;
  throw new Error(`the callback's option names ${option}, where the config has no number`);
}

/** Has the compiler look for the keys that these options name, so that a typo is not found at the end of a run. */
export function withKeysChecked<Options>(
  options: readonly (keyof Options & string)[],
  make: (given?: Options) => Callback,
): (given?: Options) => Callback {
  return (given) => {
    const callback = make(given);
    const keyed = options.filter((option) => typeof callback.options[option] === "string");
    if (keyed.length === 0) return callback;
    return {
      ...callback,
      rule: ({ config }) =>
        keyed.flatMap((option) =>
          keyProblems(config, String(callback.options[option]), `${option} of ${callback.name}`),
        ),
    };
  };
}

function keyProblems(config: unknown, key: string, reader: string): RuleProblem[] {
  const path = pathOf(key);
  const value = valueAt(config, path);
  if (typeof value === "number" || value === null) return [];
  const section = valueAt(config, path.slice(0, -1));
  const known = value === undefined && isRecord(section) ? ` ${offer(String(path.at(-1)), Object.keys(section))}` : "";
  return [{ path: pathText(path), message: `${reader} names this key, where the config has no number.${known}` }];
}

function pathOf(key: string): ReturnType<typeof splitPath> {
  return splitPath(key.replace(/^\$\{(.*)\}$/, "$1"));
}
