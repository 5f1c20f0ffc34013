import {
  checkpointLayout,
  defineRecipe,
  finiteLoss,
  optimizerGroups,
  pythonFunction,
  stepCounts,
  target,
  z,
} from "recipe-run";

const Net = target("train.Net", z.strictObject({ width: z.int().positive().default(32) }));

/** A hand-written PyTorch loop, on one rank or several. */
export default defineRecipe({
  // The function seeds PyTorch before it builds the model, so it takes the config as plain data.
  task: pythonFunction("train.main", { instantiate: false }),
  config: { model: Net({ width: 64 }), lr: 0.01, weight_decay: 0.1, steps: 12, save_every: 4, out: "${run:dir}" },
  callbacks: [
    optimizerGroups(),
    stepCounts(),
    finiteLoss(),
    checkpointLayout({ layout: "files", every: "save_every", last: true }),
  ],
  impact: { "model.*": "checkpoint", save_every: "resources" },
});
