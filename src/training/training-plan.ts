import type { Plan } from "../../schemas/plan.ts";
import { TRAINER_TARGET } from "../../schemas/task.ts";

export interface TrainerSettings {
  max_iter: number;
  stop_on_step?: number | null;
  device: string;
}

/** The `trainer` section of a plan that our own trainer runs. Undefined for any other plan. */
export function trainerOf({ task, config }: Plan): TrainerSettings | undefined {
  const ours = task?.kind === "python_function" && task.target === TRAINER_TARGET;
  return ours ? (config.trainer as TrainerSettings) : undefined;
}
