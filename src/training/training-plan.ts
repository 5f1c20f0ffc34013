import type { Plan } from "../../schemas/plan.ts";
import { TRAINER_TARGET } from "../../schemas/task.ts";
import type { TrainingConfig } from "../../schemas/training.ts";
import { mapLeaves } from "../config/values.ts";

export const READY_STAGES = "recipe_worker.stages.";

/** The config of a plan that the built-in trainer runs. Undefined for any other plan. */
export function trainingOf({ task, config }: Plan): TrainingConfig | undefined {
  return task?.kind === "python_function" && task.target === TRAINER_TARGET ? (config as TrainingConfig) : undefined;
}

/** Whether the plan runs the trainer or a ready stage, which need the trainer's Python. */
export function isBuiltIn(plan: Plan): boolean {
  const { task } = plan;
  return trainingOf(plan) !== undefined || (task?.kind === "python_function" && task.target.startsWith(READY_STAGES));
}

/** The data's keys, in a plan that trains on it or fills its cache. */
export function dataOf(plan: Plan): TrainingConfig["data"] | undefined {
  return isBuiltIn(plan) ? (plan.config as Partial<TrainingConfig>).data : undefined;
}

/** Whether only our own code runs, which reads no file that the config does not name. */
export function namesAllItReads(plan: Plan): boolean {
  let hasForeignTarget = false;
  mapLeaves(plan.config, (leaf, keys) => {
    hasForeignTarget ||= keys.at(-1) === "_target_" && !`${leaf}`.startsWith("recipe_worker.");
  });
  return isBuiltIn(plan) && !hasForeignTarget;
}
