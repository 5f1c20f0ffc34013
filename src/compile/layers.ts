import { launcherSchema } from "../../schemas/launcher.ts";
import { impacts } from "../../schemas/plan.ts";
import { taskSchema } from "../../schemas/task.ts";
import { UsageError } from "../base/errors.ts";
import { fromLiteral } from "../config/literal.ts";
import { type MergeRules, merge } from "../config/merge.ts";
import { applyOverride } from "../config/override/apply.ts";
import type { Override } from "../config/override/parse.ts";
import type { Path } from "../config/paths.ts";
import type { Problem } from "../config/problems.ts";
import { withDefaults } from "../config/schema/defaults.ts";
import { type Field, fieldOf, fieldsBelow } from "../config/schema/field.ts";
import { emptyMapping, type Mapping, nodeAt, showNode } from "../config/tree.ts";
import { misspeltKeys } from "../config/typos.ts";
import { isRecord, showValue } from "../config/values.ts";
import { type Callback, isCallback } from "../recipe/callback.ts";

/** A recipe part of the way through its layers. */
export interface Draft {
  config: Mapping;
  /** The whole config's schema. */
  field: Field | undefined;
  launcher: Mapping;
  callbacks: readonly Callback[];
  /** The keys of its layers that look misspelt. */
  typos: readonly Problem[];
}

export type Origins = (path: Path) => string;

export function startDraft(config: Mapping, field: Field | undefined): Draft {
  const launcher = withDefaults(emptyMapping("default"), fieldOf(launcherSchema));
  return { config: withDefaults(config, field), field, launcher, callbacks: [], typos: [] };
}

export function configHas(draft: Draft, key: string): boolean {
  return draft.config.entries.has(key) || fieldsBelow(draft.field, draft.config).keys.includes(key);
}

/** What precedes the launcher's keys. A config's own `launcher` key keeps that name. */
export function launcherPrefix(draft: Draft): Path {
  return configHas(draft, "launcher") ? ["recipe", "launcher"] : ["launcher"];
}

/** The start of `path` if it addresses the launcher. */
export function launcherPart(draft: Draft, path: Path): Path | undefined {
  if (path[0] === "launcher") return configHas(draft, "launcher") ? undefined : ["launcher"];
  const isOurs = path[0] === "recipe" && path[1] === "launcher" && !nodeAt(draft.config, ["recipe", "launcher"]);
  return isOurs ? ["recipe", "launcher"] : undefined;
}

/** A builder's node is a whole object, and another class takes other arguments. */
const RULES: MergeRules = {
  replaces(base, over) {
    const [before, after] = [base, over].map(({ entries }) => entries.get("_target_"));
    return over.schema !== undefined || (!!before && !!after && showNode(before) !== showNode(after));
  },
};

/** Merges a `.with()` layer or a group's option. */
export function withLayer(draft: Draft, layer: unknown, origin: Origins): Draft {
  if (!isRecord(layer)) throw new UsageError(`${origin([])}: a layer is an object, not ${showValue(layer)}`);
  const config = { ...layer };
  let next = draft;
  if (launcherPart(draft, ["launcher"])) {
    next = withLauncher(next, layer.launcher, (path) => origin(["launcher", ...path]));
    delete config.launcher;
  }
  if (isRecord(layer.recipe) && layer.recipe.launcher && launcherPart(draft, ["recipe", "launcher"])) {
    const { launcher, ...others } = layer.recipe;
    next = withLauncher(next, launcher, (path) => origin(["recipe", "launcher", ...path]));
    config.recipe = Object.keys(others).length > 0 ? others : undefined;
  }
  if (!configHas(draft, "callbacks") || (Array.isArray(layer.callbacks) && layer.callbacks.some(isCallback))) {
    next = withCallbacks(next, layer.callbacks, origin(["callbacks"]));
    delete config.callbacks;
  }
  refuseRecipeOptions(draft, layer, origin);
  const changes = fromLiteral(config, origin) as Mapping;
  return {
    ...next,
    config: withDefaults(merge(draft.config, changes, RULES) as Mapping, draft.field),
    typos: [...draft.typos, ...misspeltKeys(draft.config, changes, draft.field, RULES)],
  };
}

/** A layer that is written like the argument of `defineRecipe` would only add keys that nothing reads. */
function refuseRecipeOptions(draft: Draft, { config, task, impact }: Record<string, unknown>, origin: Origins): void {
  const refuse = (key: string, advice: string): void => {
    if (!configHas(draft, key)) throw new UsageError(`${origin([key])}: a layer has no ${key}. ${advice}`);
  };
  if (isRecord(config) && Object.keys(config).some((key) => configHas(draft, key))) {
    refuse("config", "Write the config's keys at its top level.");
  }
  if (isRecord(task) && taskSchema.safeParse(task).success) refuse("task", "Define another recipe for another task.");
  if (isRecord(impact) && impacts.some((name) => Object.values(impact).includes(name))) {
    refuse("impact", "Give it where the recipe is defined.");
  }
}

export function withLauncher(draft: Draft, settings: unknown, origin: Origins): Draft {
  if (settings === undefined) return draft;
  if (!isRecord(settings)) throw new UsageError(`${origin([])}: launcher is an object, such as { nodes: 2 }`);
  const merged = merge(draft.launcher, fromLiteral(settings, origin), RULES) as Mapping;
  return { ...draft, launcher: withDefaults(merged, fieldOf(launcherSchema)) };
}

export function withCallbacks(draft: Draft, callbacks: unknown, from: string): Draft {
  if (callbacks === undefined) return draft;
  if (!Array.isArray(callbacks) || !callbacks.every(isCallback)) {
    throw new UsageError(`${from}: callbacks is a list of calls, such as [finiteLoss()]. Are parentheses missing?`);
  }
  return { ...draft, callbacks: lastOfEachName([...draft.callbacks, ...callbacks]) };
}

/** A later callback takes the place of an earlier one of the same name. */
export function lastOfEachName(callbacks: readonly Callback[]): Callback[] {
  return [...new Map(callbacks.map((callback) => [callback.name, callback])).values()];
}

/** Applies an override of a value. `groups` gives names to suggest for a mistyped key. */
export function withOverride(draft: Draft, override: Override, groups: () => string[]): Draft {
  const prefix = launcherPart(draft, override.path);
  const field = prefix ? fieldOf(launcherSchema) : draft.field;
  const root = prefix ? draft.launcher : draft.config;
  const neighbours = () => [...groups(), "launcher"];
  const isLauncherKey = (key: string) => Object.hasOwn(launcherSchema.shape, key);
  const section = { root, field, prefix: prefix ?? [], neighbours, isLauncherKey };
  const changed = withDefaults(applyOverride(section, override), field);
  return prefix ? { ...draft, launcher: changed } : { ...draft, config: changed };
}
