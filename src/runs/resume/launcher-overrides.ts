import { ranksPerNode } from "../../../schemas/launcher.ts";
import type { Plan } from "../../../schemas/plan.ts";
import { UsageError } from "../../base/errors.ts";
import { compile } from "../../compile/compile.ts";
import { canonicalJson } from "../../config/json.ts";
import { parseOverride } from "../../config/override/parse.ts";
import { resealed } from "../../plan/plan-file.ts";
import { defineRecipe } from "../../recipe/recipe.ts";
import { command } from "../../recipe/tasks.ts";
import { trainerOnLauncher } from "../../training/resuming.ts";

/** A plan with new launcher settings, for a run that has no recipe to compile again. */
export function withLauncherOverrides(runId: string, plan: Plan, overrides: readonly string[]): Plan {
  // A config's own `launcher` key keeps that name.
  const hasOwnLauncher = "launcher" in plan.config;
  const prefix = hasOwnLauncher ? "recipe.launcher." : "launcher.";
  const refusal = (reason: string) =>
    new UsageError(
      `${runId} was launched without a recipe, so ${reason}. Leave that change out, or start a new run from a recipe.`,
    );
  const keys = overrides.map((text) => parseOverride(text).path.join("."));
  const foreign = keys.find((key) => !key.startsWith(prefix));
  if (foreign !== undefined) throw refusal(`you can change only ${prefix}* keys, and not ${foreign}`);

  // A stand-in recipe puts the settings through the compiler's own parsing, schema and rules.
  const trainer = trainerOnLauncher(plan);
  const config: Record<string, null> = hasOwnLauncher ? { launcher: null } : {};
  const standIn = defineRecipe({ task: command(["true"]), config, launcher: plan.launcher, ...trainer });
  const { launcher, derived, meta } = compile(standIn, overrides, { name: plan.recipe });

  const changed = Object.keys({ ...plan.launcher, ...launcher }).filter(
    (key) =>
      canonicalJson([Reflect.get(plan.launcher, key) ?? null]) !== canonicalJson([Reflect.get(launcher, key) ?? null]),
  );
  for (const [path, { origins }] of Object.entries(plan.meta.keys)) {
    const followed = changed.find((key) =>
      new RegExp(`\\$\\{\\s*${prefix}${key}\\b`).test(origins.at(-1)?.value ?? ""),
    );
    if (followed && !keys.includes(path)) {
      throw refusal(`${path}, which refers to ${prefix}${followed}, cannot be worked out again`);
    }
  }

  const unknown = Object.keys(plan.derived).find((key) => key !== "notices" && !(key in derived));
  const reshaped = launcher.nodes !== plan.launcher.nodes || ranksPerNode(launcher) !== ranksPerNode(plan.launcher);
  if (reshaped && unknown !== undefined) {
    throw refusal(`derived.${unknown} cannot be worked out again for another number of nodes or ranks`);
  }

  const isChanged = (path: string) => changed.some((key) => `${path}.`.startsWith(`${prefix}${key}.`));
  const described = [
    ...Object.entries(plan.meta.keys).filter(([path]) => !isChanged(path)),
    ...Object.entries(meta.keys).filter(([path]) => isChanged(path)),
  ];
  return resealed({
    ...plan,
    overrides: [...plan.overrides, ...overrides],
    launcher,
    derived: reshaped && trainer ? derived : plan.derived,
    meta: { ...plan.meta, keys: Object.fromEntries(described) },
  });
}
