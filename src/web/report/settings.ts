import type { Plan } from "../../../schemas/plan.ts";
import { childPath } from "../../config/paths.ts";
import { isRecord, showValue } from "../../config/values.ts";
import { exactConfig } from "../../plan/plan-file.ts";

/** The settings on which these plans disagree, each with every plan's value as text, or undefined where it has none. */
export function differingSettings(plans: readonly Plan[]): { key: string; values: (string | undefined)[] }[] {
  const settings = plans.map(settingsOf);
  const keys = new Set(settings.flatMap((one) => [...one.keys()]));
  return [...keys]
    .map((key) => ({ key, values: settings.map((one) => one.get(key)) }))
    .filter(({ values }) => new Set(values).size > 1);
}

function settingsOf(plan: Plan): Map<string, string> {
  const callbacks = Object.fromEntries(plan.callbacks.map(({ name, options }) => [name, showValue(options)]));
  const beside = Object.entries({ launcher: plan.launcher, task: plan.task, callbacks });
  return new Map([
    ...leavesOf(exactConfig(plan), ""),
    ...beside.flatMap(([name, value]) => leavesOf(value, name in plan.config ? `recipe.${name}` : name)),
  ]);
}

/** A list of plain values is one setting. */
function leavesOf(value: unknown, path: string): [string, string][] {
  if (value === undefined) return [];
  if (!isRecord(value) && !(Array.isArray(value) && value.some(isRecord))) return [[path, showValue(value)]];
  return Object.entries(value).flatMap(([key, item]) => leavesOf(item, childPath(path, key)));
}
