import type { Plan } from "../../../schemas/plan.ts";
import { UsageError } from "../../base/errors.ts";
import { compile } from "../../compile/compile.ts";
import { mapLeaves } from "../../config/values.ts";
import { resealed } from "../../plan/plan-file.ts";
import type { Recipe } from "../../recipe/types.ts";
import { trainingOf } from "../../training/training-plan.ts";
import type { RunFolder } from "../store/folder.ts";
import { unpackedAt } from "./recipes.ts";

const CLEAR_STOP = "trainer.stop_on_step=null";

/** The plan of a run's next attempt. `recipe` is undefined for a run that was launched from a stored plan. */
export function nextPlan(
  run: RunFolder,
  recipe: Recipe | undefined,
  stepReached: number,
  overrides: readonly string[],
): Plan {
  const last = run.plan();
  const stopped = (trainingOf(last)?.trainer.stop_on_step ?? Number.POSITIVE_INFINITY) <= stepReached;
  const earlier = stopped ? [...last.overrides, CLEAR_STOP] : last.overrides;
  if (recipe) return inProject(run, recipe, compile(recipe, [...earlier, ...overrides], { name: last.recipe }));
  if (overrides.length === 0) return stopped ? withoutStop({ ...last, overrides: earlier }) : last;
  throw new UsageError(
    `${run.id} was launched from a sealed plan and has no recipe, so it takes no overrides. ` +
      "Resume it without them, or start a new run with checkpoint.load_from set to this one.",
  );
}

/** Refuses a plan that would end before the step that it starts from. */
export function checkLength(run: RunFolder, plan: Plan, step: number): void {
  const { max_iter = step, stop_on_step } = trainingOf(plan)?.trainer ?? {};
  const done = `and ${run.id} has done ${step} steps already.`;
  if (max_iter < step) throw new UsageError(`trainer.max_iter is ${max_iter}, ${done}`);
  if (stop_on_step != null && stop_on_step <= step) {
    throw new UsageError(`trainer.stop_on_step is ${stop_on_step}, ${done}`);
  }
}

/** What compiling with CLEAR_STOP would give: only the save schedule depends on that key. */
function withoutStop(plan: Plan): Plan {
  const trainer = { ...trainingOf(plan)?.trainer, stop_on_step: null };
  const save_schedule = { ...(plan.derived.save_schedule as object), last_step: trainer.max_iter };
  return resealed({ ...plan, config: { ...plan.config, trainer }, derived: { ...plan.derived, save_schedule } });
}

/** A recorded recipe is compiled in a temporary folder, and paths that it builds from `import.meta` must not stay there. */
function inProject(run: RunFolder, recipe: Recipe, plan: Plan): Plan {
  const unpacked = unpackedAt(recipe);
  if (unpacked === undefined) return plan;
  const move = (leaf: unknown) =>
    typeof leaf === "string" ? leaf.replaceAll(unpacked, () => run.record.project) : leaf;
  // In place, since the plan is what finds its recipe again.
  return Object.assign(plan, resealed({ ...(mapLeaves({ ...plan, meta: null }, move) as Plan), meta: plan.meta }));
}
