import type { Plan } from "../../schemas/plan.ts";
import { TRAINER_TARGET } from "../../schemas/task.ts";
import type { TrainingConfig } from "../../schemas/training.ts";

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
