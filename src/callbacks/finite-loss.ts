import * as z from "zod";
import { defineCallback } from "../plan/callback.ts";

/** Fails at the first training or validation loss that is NaN or infinite. */
export const finiteLoss = defineCallback("finiteLoss", z.strictObject({}), () => {
  let first: number | undefined;
  let latest: number | undefined;
  return {
    optional: ["onValidation"],
    onStep({ event: { loss, step }, fail }) {
      if (typeof loss !== "number") return;
      if (!Number.isFinite(loss)) fail(`the loss is ${loss} at step ${step}`);
      first ??= loss;
      latest = loss;
    },
    onValidation({ event: { metrics, step }, fail }) {
      const loss = metrics.val_loss ?? metrics.eval_loss ?? metrics.loss;
      if (typeof loss === "number" && !Number.isFinite(loss)) fail(`the validation loss is ${loss} at step ${step}`);
    },
    onRunEnd({ fail }) {
      if (first === undefined || latest === undefined) return fail("no step reported a loss");
      return `the loss went from ${first.toFixed(3)} to ${latest.toFixed(3)}`;
    },
  };
});
