import * as z from "zod";
import { defineCallback } from "../recipe/callback.ts";

/** Such as `val_loss`, `val/loss`, or Lightning's `val_loss/dataloader_idx_0`. */
const LOSS = /(?<![a-z])loss(?![a-z])/i;

const NO_LOSS = "no step reported a loss";

const options = z.strictObject({
  /** If true, a program that reports no loss passes. By default it fails. */
  optional: z.boolean().optional(),
});

/** Fails the run at the first training or validation loss that is NaN or infinite. */
export const finiteLoss = defineCallback("finiteLoss", options, ({ optional }) => {
  let first: number | undefined;
  let latest: number | undefined;
  return {
    optional: optional ? ["onStep", "onValidation"] : ["onValidation"],
    onStep({ event: { loss, step }, fail }) {
      if (typeof loss !== "number") return;
      if (!Number.isFinite(loss)) fail(`the loss is ${loss} at step ${step}`);
      first ??= loss;
      latest = loss;
    },
    onValidation({ event: { metrics, step }, fail }) {
      for (const [name, value] of Object.entries(metrics)) {
        const diverged = typeof value === "number" && !Number.isFinite(value) && LOSS.test(name);
        if (diverged) fail(`the validation's ${name} is ${value} at step ${step}`);
      }
    },
    onRunEnd({ fail }) {
      if (first === undefined || latest === undefined) return optional ? NO_LOSS : fail(NO_LOSS);
      return `the loss went from ${first.toFixed(3)} to ${latest.toFixed(3)}`;
    },
  };
});
