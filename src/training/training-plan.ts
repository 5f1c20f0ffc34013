import type { Plan } from "../../schemas/plan.ts";
import { TRAINER_TARGET } from "../../schemas/task.ts";
import type { TrainingConfig } from "../../schemas/training.ts";

/** The config of a plan that the built-in trainer runs. Undefined for any other plan. */
export function trainingOf({ task, config }: Plan): TrainingConfig | undefined {
  return task?.kind === "python_function" && task.target === TRAINER_TARGET ? (config as TrainingConfig) : undefined;
}
