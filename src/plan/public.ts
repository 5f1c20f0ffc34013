export type { Plan } from "../../schemas/plan.ts";
export { type Callback, defineCallback, type Hooks, type RunView } from "./callback.ts";
export { compile } from "./compile.ts";
export { hydraRecipe } from "./hydra-recipe.ts";
export { readPlan } from "./plan-file.ts";
export { defineRecipe } from "./recipe.ts";
export { float, secret, target } from "./target.ts";
export { command, pythonFunction, pythonScript } from "./tasks.ts";
export type { Layer, Recipe, Rule } from "./types.ts";
