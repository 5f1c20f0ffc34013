import type { TrainingConfig } from "../../../schemas/training.ts";
import type { Rule } from "../../recipe/types.ts";
import { problem } from "./advice.ts";

/** The learning rate's schedule, and that of validating and saving. */
export const scheduleRules: Rule<TrainingConfig>[] = [
  ({ config: { optim } }) => {
    if (optim.scheduler.min_lr <= optim.lr) return;
    const message = `the schedule would end above its peak. Use ${optim.lr} or less.`;
    return problem("optim.scheduler.min_lr", message, "optim.lr");
  },
  ({ config: { optim } }) => {
    const { warmup_steps, max_steps } = optim.scheduler;
    if (warmup_steps < max_steps) return;
    const message = `the warm-up must be shorter than the schedule's ${max_steps} steps. Use ${max_steps - 1} or less.`;
    return problem("optim.scheduler.warmup_steps", message, "optim.scheduler.max_steps");
  },
  ({ config: { optim, trainer } }) => {
    if (optim.scheduler.max_steps === trainer.max_iter) return;
    return problem(
      "optim.scheduler.max_steps",
      `the schedule must be as long as the run. Use ${trainer.max_iter}, or leave it unset. ` +
        "To stop before the schedule ends, set trainer.stop_on_step.",
      "trainer.max_iter",
    );
  },
  ({ config: { trainer } }) => {
    if (trainer.stop_on_step === null || trainer.stop_on_step <= trainer.max_iter) return;
    const message = `the run ends before this step. Use ${trainer.max_iter} or less, or null.`;
    return problem("trainer.stop_on_step", message, "trainer.max_iter");
  },
  ({ config: { trainer, checkpoint } }) => {
    if (trainer.limit_val_batches > 0 || checkpoint.save_top_k <= 0) return;
    return problem(
      "checkpoint.save_top_k",
      "there is no validation to rank the checkpoints by. Use -1 to keep all or 0 to keep only the last, " +
        "or set trainer.limit_val_batches=1.",
      "trainer.limit_val_batches",
    );
  },
  ({ config: { data, trainer } }) => {
    const [train, validation] = typeof data.split === "string" ? data.split.split(",").map(Number) : data.split;
    if (train === 0) return problem("data.split", "this leaves nothing to train on. Use a split such as [95, 5].");
    if (validation !== 0 || trainer.limit_val_batches === 0) return;
    const message =
      "this leaves nothing to validate on. Use a split such as [95, 5], or set trainer.limit_val_batches=0.";
    return problem("data.split", message, "trainer.limit_val_batches");
  },
];
