import { defineRecipe, pythonScript } from "recipe-run";
import { noSpikes } from "../callbacks/no-spikes.ts";

/** An argparse script, judged by a callback of the project's own. `lr=1.1` diverges. */
export default defineRecipe({
  task: pythonScript("train.py", { config: "flags" }),
  config: { lr: 0.1, steps: 20, pause: 0.01 },
  callbacks: [noSpikes({ factor: 2 })],
});
