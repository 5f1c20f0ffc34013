import { messageOf } from "../base/errors.ts";
import type { Problem } from "../config/problems.ts";
import { INVALID } from "../config/slot.ts";
import { isRecord, showValue } from "../config/values.ts";
import { guardedView, LateRead } from "../config/view.ts";
import type { Callback } from "../recipe/callback.ts";
import { originOf, placeIn } from "../recipe/origins/call-site.ts";
import type { RuleInput, RuleProblem } from "../recipe/types.ts";
import type { Resolution } from "./resolution.ts";

/** Runs every rule, even if some keys are invalid, and then `derive` if all is well. Gives the plan's `derived`. */
export function applyRules(resolution: Resolution, callbacks: readonly Callback[]): Record<string, unknown> {
  const { config, launcher, resolver, definition } = resolution;
  const { rules: own = [], derive } = definition.given;
  const rules = [...own, ...callbacks.flatMap(({ rule }) => rule ?? [])];
  if ((rules.length === 0 && !derive) || config.value === INVALID || launcher.value === INVALID) return {};
  const input = {
    config: guardedView(config.value, ""),
    launcher: guardedView(launcher.value, launcher.path),
  } as RuleInput;
  const settingAt = (path: string) => resolution.settingAt(path) ?? { path };

  function guarded<T>(what: string, step: () => T): T | undefined {
    try {
      return step();
    } catch (error) {
      if (error === INVALID) return undefined;
      if (!(error instanceof LateRead)) resolver.problems.push(thrown(what, error));
      // What is left to Python on request cannot be checked here.
      else if (error.late.kind !== "foreign") {
        const message = `cannot be late, because ${what} needs its value at compile time. Give the value itself.`;
        resolver.problems.push({ ...settingAt(error.path), message });
      }
      return undefined;
    }
  }

  for (const rule of rules) {
    const found = guarded("a rule", () => rule(input)) || [];
    if (!Array.isArray(found) || !found.every(isRuleProblem)) {
      const message = `returned ${showValue(found)}. A rule returns a list of { path, message }, or nothing.`;
      resolver.problems.push({ path: "a rule", from: originOf(definition.site, ["0", "rules"]), message });
      continue;
    }
    for (const { path, message, related = [] } of found) {
      const others = related.flatMap((other) => (other === path ? [] : (resolution.settingAt(other) ?? [])));
      resolver.problems.push({ ...settingAt(path), message, related: others });
    }
  }
  return (resolver.problems.length === 0 && derive && guarded("derive", () => ({ ...derive(input) }))) || {};
}

function isRuleProblem(found: unknown): found is RuleProblem {
  if (!isRecord(found)) return false;
  const { path, message, related = [] } = found;
  return Array.isArray(related) && [path, message, ...related].every((text) => typeof text === "string");
}

function thrown(what: string, error: unknown): Problem {
  const place = placeIn((error as Error | undefined)?.stack ?? "");
  return { path: what, from: place && `${place.file}:${place.line}`, message: `threw: ${messageOf(error)}` };
}
