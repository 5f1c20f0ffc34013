import type { Plan } from "../../schemas/plan.ts";
import { keyMetaOf } from "../compile/key-meta.ts";
import { pathText } from "../config/paths.ts";
import type { Setting } from "../config/problems.ts";
import { evaluateText, FOREIGN, type Scope } from "../config/reference/evaluate.ts";
import { lateCall } from "../config/reference/resolvers.ts";
import { dependsOnUpstream, type UpstreamValue, upstreamValue } from "../config/reference/upstream.ts";
import { mapLeaves, showValue } from "../config/values.ts";

/** One place where a plan takes a value from an earlier run. */
export interface UpstreamUse extends UpstreamValue {
  setting: Setting;
}

const usesByPlan = new WeakMap<Plan, UpstreamUse[]>();

export function upstreamUses(plan: Plan): readonly UpstreamUse[] {
  if (!usesByPlan.has(plan)) usesByPlan.set(plan, findUses(plan));
  return usesByPlan.get(plan) as UpstreamUse[];
}

function findUses(plan: Plan): UpstreamUse[] {
  const uses: UpstreamUse[] = [];
  // What a recipe requires mostly repeats its config, and is not filled by the worker.
  const { requires, ...launcher } = plan.launcher;
  const sections = [
    [plan.config, []],
    [plan.task, ["task"]],
    [launcher, ["launcher"]],
  ] as const;
  for (const [data, prefix] of sections) {
    mapLeaves(data, (leaf, keys) => {
      if (typeof leaf !== "string" || !dependsOnUpstream(leaf)) return;
      const path = pathText([...prefix, ...keys]);
      const call: Scope["call"] = (name, args, source) => {
        const found = upstreamValue(name, args);
        const from = found && keyMetaOf(plan, path)?.origins.at(-1)?.from;
        if (found) uses.push({ ...found, setting: { path, value: showValue(leaf), from } });
        return lateCall(name, args, source);
      };
      evaluateText(leaf, { lookUp: () => FOREIGN, call });
    });
  }
  return uses;
}

/** Under this name, `run.json` records the folder that a value comes from. */
export const upstreamName = ({ stage }: Pick<UpstreamValue, "stage">): string =>
  stage === undefined ? "after" : `stage:${stage}`;
