import type { Plan } from "../../../schemas/plan.ts";
import { compile } from "../../compile/compile.ts";
import { mapLeaves } from "../../config/values.ts";
import { resealed } from "../../plan/plan-file.ts";
import type { Recipe } from "../../recipe/types.ts";
import { withoutReachedStop } from "../../training/resuming.ts";
import type { RunFolder } from "../store/folder.ts";
import { withLauncherOverrides } from "./launcher-overrides.ts";
import { unpackedAt } from "./recipes.ts";

/** The plan of a run's next attempt. `recipe` is undefined for a run that was launched from a stored plan or by `exec`. */
export function nextPlan(
  run: RunFolder,
  recipe: Recipe | undefined,
  stepReached: number,
  overrides: readonly string[],
): Plan {
  const last = withoutReachedStop(run.plan(), stepReached);
  if (recipe) return inProject(run, recipe, compile(recipe, [...last.overrides, ...overrides], { name: last.recipe }));
  return overrides.length > 0 ? withLauncherOverrides(run.id, last, overrides) : last;
}

/** A recorded recipe is compiled in a temporary folder, and paths that it builds from `import.meta` must not stay there. */
export function inProject(run: RunFolder, recipe: Recipe, plan: Plan): Plan {
  const unpacked = unpackedAt(recipe);
  if (unpacked === undefined) return plan;
  const move = (leaf: unknown) =>
    typeof leaf === "string" ? leaf.replaceAll(unpacked, () => run.record.project) : leaf;
  // In place, since the plan is what finds its recipe again.
  return Object.assign(plan, resealed({ ...(mapLeaves({ ...plan, meta: null }, move) as Plan), meta: plan.meta }));
}
