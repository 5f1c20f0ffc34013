export type { Plan } from "../../schemas/plan.ts";
export { compile } from "../compile/compile.ts";
export { readPlan } from "../plan/plan-file.ts";
export { type Callback, defineCallback, type Hooks, type RunView } from "./callback.ts";
export { hydraRecipe } from "./hydra-recipe.ts";
export { defineRecipe } from "./recipe.ts";
export { float, secret, target } from "./target.ts";
export { command, pythonFunction, pythonScript } from "./tasks.ts";
export type { Layer, Recipe, Rule } from "./types.ts";
