// From a command line to what a search is to do. Like any compiling, it needs no Python.
import { randomInt } from "node:crypto";
import type { MonitoredMetric } from "../../schemas/events.ts";
import type { Plan } from "../../schemas/plan.ts";
import type { SearchSpec } from "../../schemas/search.ts";
import { digest } from "../base/digest.ts";
import { isRecipeError, UsageError } from "../base/errors.ts";
import { type CompileOptions, compile, compileSweep, type SweepOptions } from "../compile/compile.ts";
import { composerOf } from "../compile/composer.ts";
import { withSweeperParams } from "../compile/hydra-sweep.ts";
import { expandSweep } from "../config/override/sweep.ts";
import { definitionOf } from "../recipe/recipe.ts";
import type { Recipe } from "../recipe/types.ts";
import { type TreeSearch, treeSearchOf } from "./hydra-sweeper.ts";
import { overridesAt, pointAt, spaceOf } from "./space.ts";

export interface SearchChoices {
  trials?: number;
  metric?: { name: string; mode?: MonitoredMetric["mode"] };
  prune?: boolean;
  seed?: number;
}

export interface DefinedSearch {
  spec: SearchSpec;
  /** The plans with which the launch is checked: those of a whole grid, or else one that the rules accept. */
  plans: Plan[];
  varied: string[][];
  /** How many trials a Hydra tree would run at once. */
  jobs?: number;
  notices: string[];
}

/** How many points are tried in looking for one that the recipe accepts. */
const SAMPLE_POINTS = 200;
const TPE = { name: "TPESampler", options: {} };

/** Undefined for an ordinary sweep, which needs nothing to drive it. */
export function defineSearch(
  recipe: Recipe,
  typed: readonly string[],
  choices: SearchChoices,
  options: SweepOptions,
): DefinedSearch | undefined {
  const tree = treeSearchOf(recipe, typed);
  const trials = choices.trials ?? tree?.trials;
  if (trials === undefined && choices.seed !== undefined) {
    throw new UsageError(
      "--seed seeds a search's choice of points, so it needs --trials. To seed the program itself, override the key that holds its seed.",
    );
  }
  if (trials === undefined && !choices.prune) return undefined;
  if (trials !== undefined && options.zip) {
    throw new UsageError(
      "--zip pairs the values of a grid, and a search chooses each key's value by itself. Leave out --zip.",
    );
  }
  const composer = composerOf(definitionOf(recipe));
  const optionsOf = (group: string) => composer.groups.optionsOf(group);
  const overrides = [...(tree?.overrides ?? withSweeperParams(recipe, typed))];
  const space = spaceOf(overrides, { optionsOf, includesStop: tree !== undefined });
  if (space.length === 0) {
    throw new UsageError("There is nothing to search. Sweep a key, as in 'optim.lr=tag(log,interval(1e-5,1e-2))'.");
  }
  const common = {
    overrides,
    space,
    metric: objectiveOf(choices, tree),
    prune: choices.prune ?? false,
    seed: choices.seed ?? tree?.seed ?? randomInt(2 ** 31),
    sampler: tree?.sampler ?? TPE,
    study_name: tree?.study_name,
  };
  if (trials === undefined) {
    const { plans, varied } = compileSweep(recipe, typed, options);
    return withEnvironment({ spec: onGrid({ ...common, trials: plans.length }, varied), plans, varied, notices: [] });
  }
  let spec: SearchSpec = { ...common, trials };
  if (spec.sampler.name === "GridSampler") spec = onGrid(spec, shuffledGrid(spec, optionsOf));
  return withEnvironment({
    spec,
    ...samplePoint(recipe, spec, options),
    jobs: tree?.jobs,
    notices: tree?.notices ?? [],
  });
}

function objectiveOf({ metric, prune }: SearchChoices, tree: TreeSearch | undefined): MonitoredMetric {
  const name = metric?.name ?? (tree && "result");
  if (name === undefined) {
    throw new UsageError("Say how points are compared, as in --metric val_loss, accuracy:max or result.");
  }
  if (prune && name === "result") {
    throw new UsageError(
      "--prune needs a metric that is reported while a trial runs, and the result comes only at its end. Name one, as in --metric val_loss.",
    );
  }
  if (name !== "result" && !metric?.mode && tree?.mode === "max") {
    throw new UsageError(
      `The tree maximizes the program's result, and --metric ${name} would look for the lowest. Write ${name}:max or ${name}:min.`,
    );
  }
  return { name, mode: metric?.mode ?? tree?.mode ?? "min" };
}

/** Optuna is told of a fixed point as a choice for each key. */
function onGrid(spec: SearchSpec, grid: string[][]): SearchSpec {
  const space = spec.space.map(({ head, position }, index) => {
    const values = grid.map((varied) => (varied[index] as string).slice(head.length + 1));
    return { head, position, kind: "choice" as const, values: [...new Set(values)] };
  });
  return { ...spec, space, grid, sampler: TPE, trials: Math.min(spec.trials, grid.length) };
}

/** Hydra's grid sampler takes the points in a random order, which matters if `n_trials` leaves some out. */
function shuffledGrid({ overrides, seed }: SearchSpec, optionsOf: (group: string) => readonly string[] | undefined) {
  const points = expandSweep(overrides, { optionsOf }).map(({ varied }) => ({
    varied,
    at: digest(`${seed} ${varied}`),
  }));
  return points.sort((a, b) => (a.at < b.at ? -1 : 1)).map(({ varied }) => varied);
}

/** Finding none means a mistake such as a mistyped key, which must be refused before anything starts. */
function samplePoint(
  recipe: Recipe,
  spec: SearchSpec,
  options: CompileOptions,
): Pick<DefinedSearch, "plans" | "varied"> {
  let refusal: string | undefined;
  for (let tries = 0; tries < SAMPLE_POINTS; tries++) {
    // The first is the low end of each key, which is the least likely to be too large for the machine.
    const scattered = (index: number): number => Number.parseInt(digest(`${tries} ${index}`).slice(0, 8), 16) / 2 ** 32;
    const varied = pointAt(spec.space, tries === 0 ? () => 0 : scattered);
    try {
      return { plans: [compileTrial(recipe, overridesAt(spec, varied), 0, options)], varied: [varied] };
    } catch (error) {
      if (!isRecipeError(error)) throw error;
      refusal ??= `At ${varied.join(" ")}: ${error.message}`;
    }
  }
  throw new UsageError(`None of ${SAMPLE_POINTS} points from all over the space can be compiled.\n\n${refusal}`);
}

/** The plan of the search's run with this index. */
export function compileTrial(recipe: Recipe, overrides: string[], index: number, options: CompileOptions): Plan {
  const number = definitionOf(recipe).hydra?.hydra_settings ? [`hydra.job.num=${index}`] : [];
  return compile(recipe, [...overrides, ...number], options);
}

/** Variables may have chosen options of a Hydra tree. Later trials are compiled elsewhere, and must get the same. */
function withEnvironment(search: DefinedSearch): DefinedSearch {
  const { spec, plans, varied } = search;
  const [firstTyped] = overridesAt(spec, varied[0] as string[]);
  const { overrides } = plans[0] as Plan;
  const chosen = overrides.slice(0, overrides.indexOf(firstTyped as string));
  const space = spec.space.map((dimension) => ({ ...dimension, position: dimension.position + chosen.length }));
  return { ...search, spec: { ...spec, overrides: [...chosen, ...spec.overrides], space } };
}
