import { defineRecipe, finiteLoss, pythonFunction } from "recipe-run";

export default defineRecipe({
  task: pythonFunction("loop.main", { instantiate: false }),
  config: { truth: "" },
  callbacks: [finiteLoss()],
});
