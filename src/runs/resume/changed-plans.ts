import type { Plan } from "../../../schemas/plan.ts";
import { isRecipeError, UsageError } from "../../base/errors.ts";
import { compile } from "../../compile/compile.ts";
import { composerOf } from "../../compile/composer.ts";
import { numbered } from "../../compile/hydra-sweep.ts";
import { canonicalJson } from "../../config/json.ts";
import { MAX_POINTS } from "../../config/limits.ts";
import { parseOverride } from "../../config/override/parse.ts";
import { expandSweep, type Point } from "../../config/override/sweep.ts";
import { describeChange } from "../../diff/describe.ts";
import { type Change, diffPlans } from "../../diff/plans.ts";
import { definitionOf } from "../../recipe/recipe.ts";
import type { Recipe } from "../../recipe/types.ts";
import { keyOf } from "../compare/swept.ts";
import type { Found } from "../store/find.ts";
import type { RunFolder } from "../store/folder.ts";
import { withLauncherOverrides } from "./launcher-overrides.ts";
import { inProject } from "./next-plan.ts";

/** How a rerun differs from the runs that it repeats. */
export interface Changes {
  overrides: readonly string[];
  /** Whether the overrides are read as a sweep. */
  sweeps: boolean;
  zip?: readonly (readonly string[])[];
}

/** The plans of a rerun: each run's first overrides, followed by those of each point of the new sweep. */
export function changedPlans(
  { runs, sweep }: Found,
  recipe: Recipe | undefined,
  { overrides, sweeps, zip }: Changes,
): { plans: Plan[]; varied?: string[][] } {
  const optionsOf = (group: string) => recipe && composerOf(definitionOf(recipe)).groups.optionsOf(group);
  const added = sweeps ? expandSweep(overrides, { zip, optionsOf }) : [{ overrides: [...overrides], varied: [] }];
  const bases = sweep === undefined ? runs.map((run) => ({ run, kept: [] })) : stillDistinct(runs, added[0] as Point);
  if (bases.length * added.length > MAX_POINTS) {
    throw new UsageError(
      `Repeating ${bases.length} points ${added.length} times each is over the limit of 100,000. Split the sweep.`,
    );
  }
  const isSweep = sweeps || sweep !== undefined;
  const crossed = bases.flatMap(({ kept }) =>
    added.map((point) => ({ overrides: point.overrides, varied: [...kept, ...point.varied] })),
  );
  const points = recipe && isSweep ? numbered(recipe, crossed) : crossed;

  const plans = bases.flatMap(({ run }, base) => {
    const planWith = planner(run, recipe, isSweep);
    return points.slice(base * added.length, (base + 1) * added.length).map((point) => {
      try {
        return planWith(point.overrides);
      } catch (error) {
        if (!isRecipeError(error) || point.varied.length === 0) throw error;
        throw new UsageError(`The point ${point.varied.join(" ")} cannot be compiled: ${error.message}`);
      }
    });
  });
  return { plans, varied: isSweep ? points.map(({ varied }) => varied) : undefined };
}

/**
 * A sweep's runs, each with the swept overrides that the new ones leave standing. Runs that differed only in a key
 * that is now set again would come out the same, so the first of them stands for all.
 */
function stillDistinct(runs: readonly RunFolder[], { overrides }: Point): { run: RunFolder; kept: string[] }[] {
  const replaced = new Set(overrides.filter(replacesValue).map(keyOf));
  const distinct = new Map<string | RunFolder, { run: RunFolder; kept: string[] }>();
  for (const run of runs) {
    const varied = run.record.sweep?.varied ?? [];
    const kept = varied.filter((text) => !replaced.has(keyOf(text)));
    const identity = kept.length < varied.length ? JSON.stringify(kept) : run;
    if (!distinct.has(identity)) distinct.set(identity, { run, kept });
  }
  return [...distinct.values()];
}

/** A mapping is merged into the one before it. */
function replacesValue(text: string): boolean {
  try {
    return parseOverride(text).value?.kind !== "dict";
  } catch (error) {
    // Compiling reports it, along with any other mistake.
    if (isRecipeError(error)) return false;
    throw error;
  }
}

function planner(run: RunFolder, recipe: Recipe | undefined, renumbers: boolean): (overrides: string[]) => Plan {
  const first = run.plan(0);
  if (!recipe) return (overrides) => (overrides.length > 0 ? withLauncherOverrides(run.id, first, overrides) : first);
  const compiled = (overrides: string[]) => inProject(run, recipe, compile(recipe, overrides, { name: first.recipe }));
  const unrecorded = diffPlans(first, compiled(first.overrides)).changes.filter(
    ({ impact, section }) => impact !== "cosmetic" || section === "callbacks",
  );
  const original = first.overrides.filter((text) => !renumbers || keyOf(text) !== "hydra.job.num");
  return (overrides) => {
    const plan = compiled([...original, ...overrides]);
    if (unrecorded.length > 0) refuseUnasked(run.id, unrecorded, diffPlans(first, plan).changes, overrides);
    return plan;
  };
}

/** Refuses a rerun whose plan differs in more than its overrides, since it could not be compared with the first run. */
function refuseUnasked(id: string, unrecorded: Change[], changes: Change[], overrides: string[]): void {
  const outcome = ({ section, path, after }: Change): string => canonicalJson([section, path, after]);
  const made = new Set(changes.map(outcome));
  const isAsked = ({ path }: Change): boolean => overrides.some((text) => `${path}.`.startsWith(`${keyOf(text)}.`));
  const unasked = unrecorded.filter((change) => made.has(outcome(change)) && !isAsked(change));
  if (unasked.length === 0) return;
  throw new UsageError(
    [
      `The recorded recipe of ${id} does not give the plan that it ran with:`,
      ...unasked.map((change) => `  ${describeChange(change)}`),
      "The recipe may read the environment, or a program may have changed it before the launch. Give these values as overrides too, or start a new run.",
    ].join("\n"),
  );
}
