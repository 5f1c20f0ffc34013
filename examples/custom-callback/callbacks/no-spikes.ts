import { defineCallback, z } from "recipe-run";

/** Fails a run whose loss climbs to more than `factor` times the best so far. */
export const noSpikes = defineCallback("noSpikes", z.strictObject({ factor: z.number().gt(1).default(2) }), () => {
  let best = Infinity;
  return {
    onStep({ event: { step, loss }, options, fail }) {
      if (typeof loss !== "number") return;
      if (loss > options.factor * best) {
        fail(`the loss is ${loss.toPrecision(3)} at step ${step}, after a best of ${best.toPrecision(3)}`);
      }
      best = Math.min(best, loss);
    },
    onRunEnd: () => `the best loss was ${best.toPrecision(3)}`,
  };
});
