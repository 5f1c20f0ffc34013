import type { Plan } from "../schemas/plan.ts";
import type { LaunchSettings, OpenSettings, Run } from "./api/types.ts";
import * as library from "./index.ts";
import { loadRecipe as load } from "./recipe/load/load.ts";
import type { Recipe } from "./recipe/types.ts";

export * as z from "zod";
export type { RunEvent } from "../schemas/events.ts";
export type { LaunchSettings, OpenSettings, Run, RunStatus } from "./api/types.ts";
export * from "./callbacks/public.ts";
export * from "./diff/public.ts";
export * from "./recipe/public.ts";
export * from "./training/public.ts";
export * from "./training/recipe.ts";

/** Loads a recipe by its name, or from a `.ts` or `.yaml` file. */
export function loadRecipe(name: string, { cwd }: { cwd?: string } = {}): Promise<Recipe> {
  return load(name, { library, cwd });
}

// The launchers are loaded on first use, since every compile loads this file.

/** Starts a plan, and resolves once it is under way. */
export async function launch(plan: Plan, settings: LaunchSettings = {}): Promise<Run> {
  return (await import("./api/run-handle.ts")).launch(plan, settings, library);
}

/** Opens a run by its folder, its id, a unique prefix of that, or `latest`. */
export async function openRun(name: string, settings: OpenSettings = {}): Promise<Run> {
  return (await import("./api/run-handle.ts")).openRun(name, settings, library);
}
