import { isRecipeError, UsageError } from "../../base/errors.ts";
import { optionText } from "../override/written.ts";
import type { Variables } from "./choice-text.ts";
import { type Environment, expandDefaults, type GroupOverride } from "./defaults-list.ts";
import type { HydraTree } from "./tree.ts";

/** What `oc.env` chooses in a tree's defaults lists, as overrides. A plan records those, and so needs no variable. */
export function environmentOverrides(
  { files, primary }: HydraTree,
  given: readonly GroupOverride[],
  configStore: readonly string[],
  variables: Variables,
): string[] {
  const environment: Environment = { variables, choices: new Map() };
  try {
    expandDefaults(files, primary, given, true, configStore, environment);
  } catch (error) {
    // Composing with the overrides meets the same fault, and reports it with the others.
    if (!isRecipeError(error)) throw error;
  }
  if (environment.refusal) throw new UsageError(environment.refusal);
  return [...environment.choices].map(([key, choice]) => {
    if (choice === null) return `${key}=null`;
    return `${key}=${Array.isArray(choice) ? `[${choice.map(optionText).join(",")}]` : optionText(choice)}`;
  });
}
