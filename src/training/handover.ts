// What the built-in tasks can hand on to a later run.
import type { Plan } from "../../schemas/plan.ts";
import { keyMetaOf } from "../compile/key-meta.ts";
import type { Problem, Setting } from "../config/problems.ts";
import { showValue } from "../config/values.ts";
import { isBuiltIn, trainingOf } from "./training-plan.ts";

/** Why this plan will leave no such checkpoint, if that is known. It follows the run's name in a sentence. */
export function checkpointRefusal(plan: Plan, isBest: boolean): string | undefined {
  const config = trainingOf(plan);
  if (!config) return isBuiltIn(plan) ? "saves no checkpoints. Ask for its dir." : undefined;
  const { save_top_k, save_last } = config.checkpoint;
  if (save_top_k === 0 && !save_last) return "saves no checkpoints. Set its checkpoint.save_last=true.";
  if (!isBest) return undefined;
  const instead = "or ask for last_checkpoint.";
  if (save_top_k === 0) return `keeps no best checkpoint. Raise its checkpoint.save_top_k, ${instead}`;
  if (config.trainer.limit_val_batches > 0) return undefined;
  return `never validates, so none of its checkpoints is the best. Raise its trainer.limit_val_batches, ${instead}`;
}

/** The keys in which a model differs from the one whose weights it is to start from. */
export function shapeMisfits(plan: Plan, parent: Plan, parentName: string): Problem[] {
  const [own, theirs] = [plan, parent].map((each) => trainingOf(each)?.model as Record<string, unknown> | undefined);
  if (!own || !theirs) return [];
  return Object.keys({ ...own, ...theirs }).flatMap((key) => {
    const path = `model.${key}`;
    const impact = (keyMetaOf(plan, path) ?? keyMetaOf(parent, path))?.impact;
    if ((own[key] ?? false) === (theirs[key] ?? false) || impact !== "checkpoint") return [];
    const settingIn = (each: Plan, value: unknown): Setting => ({
      path,
      value: value === undefined ? "unset" : showValue(value),
      from: keyMetaOf(each, path)?.origins.at(-1)?.from,
    });
    const related = [{ ...settingIn(parent, theirs[key]), path: `${parentName}.${path}` }];
    const message = `the weights of ${parentName} would not fit this model. Give both stages the same value.`;
    return [{ ...settingIn(plan, own[key]), message, related }];
  });
}
