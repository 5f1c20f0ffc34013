import type { Plan } from "../schemas/plan.ts";
import type { LaunchSettings, ListedRun, ListSettings, OpenSettings, Run, Sweep, SweepSettings } from "./api/types.ts";
import { openRecipe } from "./codegen/program/open-recipe.ts";
import * as library from "./index.ts";
import type { Recipe } from "./recipe/types.ts";

export * as z from "zod";
export type { RunEvent } from "../schemas/events.ts";
export type {
  AttemptEvent,
  Evidence,
  LaunchSettings,
  ListedRun,
  ListSettings,
  OpenSettings,
  ResumeSettings,
  Run,
  RunStatus,
  Sweep,
  SweepSettings,
} from "./api/types.ts";
export * from "./callbacks/public.ts";
export * from "./diff/public.ts";
export * from "./recipe/public.ts";
export * from "./training/public.ts";
export * from "./training/recipe.ts";

/**
 * Loads a recipe, given its name, a `.ts`, YAML, JSON or TOML file, or a Hydra program. The project is looked for in
 * `cwd`, which is the current folder by default.
 */
export function loadRecipe(name: string, { cwd }: { cwd?: string } = {}): Promise<Recipe> {
  return openRecipe(name, { library, cwd });
}

// The launchers are loaded on first use, since every compile loads this file.

/** Launches a plan and returns its run, without waiting for the run to end. */
export async function launch(plan: Plan, settings: LaunchSettings = {}): Promise<Run> {
  return (await import("./api/library.ts")).launch(plan, settings, library);
}

/** Opens an existing run. `name` is its folder, its id, a unique prefix of its id, or `latest`. */
export async function openRun(name: string, settings: OpenSettings = {}): Promise<Run> {
  return (await import("./api/library.ts")).openRun(name, settings, library);
}

/**
 * Launches a run for each combination of the swept overrides, such as `optim.lr=1e-3,1e-4`, as `recipe run -m` does.
 */
export async function launchSweep(
  recipe: Recipe,
  overrides: readonly string[],
  settings: SweepSettings = {},
): Promise<Sweep> {
  return (await import("./api/library.ts")).launchSweep(recipe, overrides, settings, library);
}

/** Opens an existing sweep. `name` is its folder, its id, a unique prefix of its id, or `latest`. */
export async function openSweep(name: string, settings: OpenSettings = {}): Promise<Sweep> {
  return (await import("./api/library.ts")).openSweep(name, settings, library);
}

/** Lists the project's runs with their statuses, newest first. */
export async function listRuns(settings: ListSettings = {}): Promise<ListedRun[]> {
  return (await import("./api/library.ts")).listRuns(settings, library);
}
