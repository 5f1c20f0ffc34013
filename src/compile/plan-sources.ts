// A plan is plain data, so the recipe that it was compiled from is remembered beside it.
import { type Plan, planSchema } from "../../schemas/plan.ts";
import { UsageError } from "../base/errors.ts";
import { canonicalJson } from "../config/json.ts";
import { describeEdit, wasRead } from "../plan/plan-file.ts";
import { definitionOf } from "../recipe/recipe.ts";
import type { Recipe } from "../recipe/types.ts";
import type { Draft } from "./layers.ts";

/** What tells plans of one hash apart. */
type Label = Pick<Plan, "recipe" | "overrides" | "launcher" | "derived_hash">;

const sources = new WeakMap<Plan, { recipe: Recipe; draft?: Draft }>();
// A copy may outlive its original, so these are kept for the life of the process. They do not hold the config.
const compiledByHash = new Map<string, { label: Label; recipe: Recipe }[]>();

export function rememberSource(plan: Plan, recipe: Recipe, draft: Draft): void {
  sources.set(plan, { recipe, draft });
  const compiled = compiledByHash.get(plan.hash) ?? [];
  compiled.push({ label: labelOf(plan), recipe });
  compiledByHash.set(plan.hash, compiled);
}

/** The recipe that a plan was compiled from in this process. */
export function recipeOf(plan: Plan): Recipe | undefined {
  return sources.get(plan)?.recipe;
}

/** The layered config and the schemas behind a plan that was compiled in this process. */
export function draftOf(plan: Plan): Draft | undefined {
  return sources.get(plan)?.draft;
}

/** Checks a plan that a program hands in. It refuses an edited one, and lets `recipeOf` find the recipe of a copy. */
export function acceptPlan(plan: Plan): void {
  const [issue] = planSchema.safeParse(plan, { jitless: true }).error?.issues ?? [];
  const flaw = issue
    ? `it is not a plan (${issue.path.join(".") || "top level"}: ${issue.message})`
    : describeEdit(plan);
  if (flaw) throw new UsageError(`cannot launch this plan: ${flaw}. To change a value, pass an override to compile().`);
  if (sources.has(plan) || wasRead(plan)) return;
  const label = canonicalJson(labelOf(plan));
  const matches = (compiledByHash.get(plan.hash) ?? []).filter((known) => canonicalJson(known.label) === label);
  const recipes = matches.map(({ recipe }) => recipe);
  // Equal plans may come from different files, and then there is no telling whose code is meant.
  const files = new Set(recipes.map((recipe) => definitionOf(recipe).source?.file ?? recipe));
  if (files.size === 1) sources.set(plan, { recipe: recipes.at(-1) as Recipe });
}

function labelOf({ recipe, overrides, launcher, derived_hash }: Plan): Label {
  return { recipe, overrides, launcher, derived_hash };
}
