import type { Plan } from "../../../schemas/plan.ts";
import { UsageError } from "../../base/errors.ts";
import { describeChange } from "../../diff/describe.ts";
import { diffPlans } from "../../diff/plans.ts";

/** Refuses a plan that could not continue from the other's checkpoint, or would do so with other results. */
export function guardResume(id: string, saved: Plan, next: Plan, allowChanges: boolean): string[] {
  const { changes } = diffPlans(saved, next);
  const list = (chosen: typeof changes): string => chosen.map((change) => `\n  ${describeChange(change)}`).join("");

  const fatal = changes.filter(({ impact }) => impact === "checkpoint");
  if (fatal.length > 0) {
    throw new UsageError(
      `The checkpoints of ${id} would not load after these changes:${list(fatal)}\nLeave them out, or start a new run.`,
    );
  }
  const numeric = changes.filter(({ impact }) => impact === "numerics" || impact === "unknown");
  if (numeric.length > 0 && !allowChanges) {
    throw new UsageError(
      `These changes would alter the results of ${id}:${list(numeric)}\nAdd --allow-changes if you mean them.`,
    );
  }
  return changes.map(describeChange);
}
