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
  ({ config: { optim } }) => {
    if (optim.scheduler.kind !== "constant" || optim.scheduler.min_lr >= optim.lr) return;
    const message = "this has no effect in a constant schedule, which stays at optim.lr. Leave it unset.";
    return problem("optim.scheduler.min_lr", message, "optim.scheduler.kind");
  },
  ({ config: { optim } }) => {
    const { kind, decay_steps, warmup_steps, max_steps } = optim.scheduler;
    if (decay_steps === undefined) return;
    const key = "optim.scheduler.decay_steps";
    if (kind !== "wsd") return problem(key, "this has no effect without optim.scheduler.kind=wsd. Set that too.");
    if (warmup_steps + decay_steps <= max_steps) return;
    const message = `the decay would begin during the warm-up. Use ${max_steps - warmup_steps} or less.`;
    return problem(key, message, "optim.scheduler.warmup_steps", "optim.scheduler.max_steps");
  },
  ({ config: { trainer } }) =>
    (trainer.skip_steps ?? []).flatMap((entry, index) => {
      const [first, last] = typeof entry === "number" ? [entry, entry] : entry;
      const key = `trainer.skip_steps.${index}`;
      if (first > last) return problem(key, `a range starts with its first step. Use [${last},${first}].`);
      if (last <= trainer.max_iter) return [];
      return problem(key, `the run ends before step ${last}. Use ${trainer.max_iter} or less.`, "trainer.max_iter");
    }),
  ({ config: { checkpoint } }) =>
    (["every_n_steps", "every_n_minutes"] as const).flatMap((key) => {
      if (checkpoint[key] === undefined || checkpoint.save_last) return [];
      const message = "this has no effect, since it saves the -last checkpoint. Set checkpoint.save_last=true.";
      return problem(`checkpoint.${key}`, message, "checkpoint.save_last");
    }),
];
