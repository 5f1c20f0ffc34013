import { isRecipeError, UsageError } from "../../base/errors.ts";
import { optionText } from "../override/written.ts";
import type { Variables } from "./choice-text.ts";
import type { Environment, GroupOverride } from "./defaults-list.ts";
import type { HydraTree } from "./tree.ts";

/** What `oc.env` chooses in a tree's defaults lists, as overrides. A plan records those, and so needs no variable. */
export function environmentOverrides(tree: HydraTree, given: readonly GroupOverride[], variables: Variables): string[] {
  const environment: Environment = { variables, choices: new Map() };
  try {
    tree.expand(given, true, environment);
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
