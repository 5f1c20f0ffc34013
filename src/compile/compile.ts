import { PLAN_FORMAT, type Plan } from "../../schemas/plan.ts";
import { isRecipeError, UsageError } from "../base/errors.ts";
import { parseJson, stringifyJson } from "../config/json.ts";
import { expandSweep } from "../config/override/sweep.ts";
import { pathText } from "../config/paths.ts";
import { ConfigError, type Problem } from "../config/problems.ts";
import { toTemplate } from "../config/reference/late.ts";
import { Float, mapLeaves, withoutFloats } from "../config/values.ts";
import { derivedHash, planHash } from "../plan/hash.ts";
import type { Callback } from "../recipe/callback.ts";
import { definitionOf } from "../recipe/recipe.ts";
import type { Recipe } from "../recipe/types.ts";
import { compileTask } from "./compile-task.ts";
import { type Composed, Composer, composerOf } from "./composer.ts";
import { resolutionWithSettings, withSettings } from "./hydra-settings.ts";
import { numbered, optunaSweeperOf, withSweeperParams } from "./hydra-sweep.ts";
import { hydraNotices } from "./hydra-task.ts";
import { badImpacts } from "./impact-tags.ts";
import { lazyMeta } from "./key-meta.ts";
import { rememberSource } from "./plan-sources.ts";
import { Resolution } from "./resolution.ts";
import { applyRules } from "./rules.ts";

export { draftOf, recipeOf } from "./plan-sources.ts";

/** The options of `compile`. */
export interface CompileOptions {
  /** Keeps `???` and unknown resolvers as they are written, instead of refusing them. */
  allowMissing?: boolean;
  /** The recipe name to record in the plan. It is useful for a recipe that was not loaded from a file. */
  name?: string;
  /**
   * The environment variables that `oc.env` reads in a Hydra defaults list. The options that they select are added to
   * the plan's overrides.
   */
  environment?: Readonly<Record<string, string | undefined>>;
}

/**
 * Compiles a recipe into a plan. `given` holds overrides, such as `["optim.lr=1e-3"]`. If the config is invalid, it
 * throws one error that lists every problem.
 */
export function compile(recipe: Recipe, given: readonly string[] = [], options: CompileOptions = {}): Plan {
  const definition = definitionOf(recipe);
  const { allowMissing = false, name = definition.source?.name.replace(/^.*\//, "") ?? "recipe" } = options;
  const chosen = options.environment ? composerOf(definition).choicesFrom(options.environment, given) : [];
  const overrides = [...chosen, ...given];
  const refused: Problem[] = [];
  let composed: Composed;
  try {
    composed = composerOf(definition).compose(overrides, allowMissing, refused);
  } catch (error) {
    // A mistyped choice, having been left out, may be the very reason why the tree does not compose.
    if (!isRecipeError(error) || refused.length === 0) throw error;
    throw new ConfigError(name, [...refused, { path: "the rest of the config", message: error.message }]);
  }
  const resolution = definition.hydra?.hydra_settings
    ? resolutionWithSettings(definition, composed, overrides, allowMissing)
    : new Resolution(definition, composed, allowMissing);
  const { resolver } = resolution;
  resolver.problems.push(...badImpacts(definition, composed.draft), ...refused);
  resolver.resolve(resolution.config);
  resolver.resolve(resolution.launcher);
  const givenTask = compileTask(resolution);
  const derived = applyRules(resolution, composed.draft.callbacks);
  if (resolver.problems.length > 0) throw new ConfigError(name, resolver.problems);

  const task = withSettings(givenTask, resolution);
  mapLeaves(derived, (leaf, path) => storable(leaf, path, "derive"));
  const notices = hydraNotices(resolution);
  if (notices.length > 0) derived.notices = [...((derived.notices as string[] | undefined) ?? []), ...notices];
  const config = planned(resolution.config.value);
  const launcher = planned(resolution.launcher.value).plain as Plan["launcher"];
  // As they will be read back from a stored plan.
  const stored = composed.draft.callbacks.map(({ name, options }) => ({ name, options }));
  const callbacks = parseJson(stringifyJson(stored)) as Plan["callbacks"];
  const integerKeys = resolution.integerKeyPaths();
  if (task?.kind === "hydra" && integerKeys) task.integer_keys = integerKeys;
  const hash = planHash(config.exact, { task, callbacks, launcher });
  const meta = lazyMeta(resolution.composed.draft, definition.given.impact, config.floats);
  if (integerKeys) meta.integer_keys = integerKeys;
  const plan: Plan = {
    format: PLAN_FORMAT,
    recipe: name,
    hash,
    overrides,
    config: config.plain as Plan["config"],
    task,
    launcher,
    callbacks,
    derived,
    derived_hash: derivedHash(derived),
    meta,
  };
  rememberSource(plan, recipe, resolution.composed.draft);
  return plan;
}

/** Resolved data as a plan holds it, and the paths of its whole floats. `exact` still has those as floats. */
function planned(resolved: unknown): { plain: unknown; exact: unknown; floats: string[] } {
  const floats: string[] = [];
  const exact = mapLeaves(resolved, (leaf, path) => {
    if (leaf instanceof Float) floats.push(pathText(path));
    return storable(toTemplate(leaf), path, "a schema");
  });
  return { plain: floats.length > 0 ? withoutFloats(exact) : exact, exact, floats };
}

/** A transform or `derive` may give anything, and JSON would store a Map or a URL as `{}`. */
function storable(leaf: unknown, path: readonly string[], giver: string): unknown {
  if (Object(leaf) !== leaf || leaf instanceof Float || leaf instanceof Date) return leaf;
  const what = `${giver} makes ${pathText(path)} a ${Object(leaf).constructor.name}`;
  throw new UsageError(`${what}. A plan holds only numbers, text, booleans, null, lists and plain objects.`);
}

export interface SweepOptions extends CompileOptions {
  /** Sets of keys whose values are paired instead of crossed. */
  zip?: string[][];
}

/** Compiles every point of a sweep. `varied` holds each point's own overrides. */
export function compileSweep(
  recipe: Recipe,
  overrides: readonly string[],
  options: SweepOptions = {},
): { plans: Plan[]; varied: string[][] } {
  const search = optunaSweeperOf(recipe, overrides);
  if (search) {
    const advice = "Only `recipe run` starts a search. For a grid, add the override hydra/sweeper=basic.";
    throw new UsageError(`${search.from}: the sweeper optuna chooses its points from results. ${advice}`);
  }
  const composer = composerOf(definitionOf(recipe));
  const optionsOf = (group: string) => composer.groups.optionsOf(group);
  const points = numbered(recipe, expandSweep(withSweeperParams(recipe, overrides), { zip: options.zip, optionsOf }));
  const plans: Plan[] = [];
  const failures = new Map<string, string[]>();
  for (const [index, point] of points.entries()) {
    try {
      plans.push(compile(recipe, point.overrides, options));
    } catch (error) {
      if (!isRecipeError(error)) throw error;
      const alike = failures.get(error.message) ?? [];
      alike.push(`point ${index} (${point.varied.join(" ")})`);
      failures.set(error.message, alike);
    }
  }
  if (failures.size === 0) return { plans, varied: points.map((point) => point.varied) };
  const reports = [...failures].slice(0, 5).map(([message, [first, ...others]]) => {
    return `${first}${others.length > 0 ? ` and ${others.length} more like it` : ""}: ${message}`;
  });
  const heading = `${points.length - plans.length} of the sweep's ${points.length} points cannot be compiled`;
  throw new UsageError([heading, ...reports, ...(failures.size > 5 ? ["..."] : [])].join("\n\n"));
}

/** Each group's options. */
export function groupsOf(recipe: Recipe): Record<string, string[]> {
  return composerOf(definitionOf(recipe)).groups.all();
}

/** The callbacks with their code. A group's option may add some, so pass the plan's overrides. No file is read. */
export function callbacksOf(recipe: Recipe, overrides: readonly string[] = []): Callback[] {
  return [...new Composer(definitionOf(recipe)).callbacks(overrides)];
}
