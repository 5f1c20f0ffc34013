// Which stages of a pipeline a change of config would make run again.
import type { Identity } from "../../schemas/pipeline.ts";
import type { CompiledStage } from "../pipeline/compile.ts";
import { describeDifference, digestOf, planIdentity } from "../pipeline/identity.ts";
import type { Variant } from "./variants.ts";

/** The facts about a variant that is a pipeline's stage. */
export interface StageFacts {
  pipeline: string;
  name: string;
  parents: string[];
  identity: Identity;
}

export interface RepeatedStage {
  pipeline: string;
  stage: string;
  reason: string;
}

export function stageFacts(pipeline: string, { name, plan, parents, inputs }: CompiledStage): StageFacts {
  const names = parents.map((parent) => parent.name);
  const own = { "its list of inputs": digestOf(inputs), "its list of parents": digestOf(names.toSorted()) };
  return { pipeline, name, parents: names, identity: { ...planIdentity(plan), ...own } };
}

/** `after` must have parents before their children. A pipeline that is new as a whole is not listed. */
export function repeatedStages(before: readonly Variant[], after: readonly Variant[]): RepeatedStage[] {
  const old = new Map(before.flatMap(({ recipe, stage }) => (stage ? [[recipe, stage]] : [])));
  const known = new Set([...old.values()].map(({ pipeline }) => pipeline));
  const repeated: RepeatedStage[] = [];
  for (const { recipe, stage } of after) {
    if (!stage || !known.has(stage.pipeline)) continue;
    const { pipeline, name, parents, identity } = stage;
    const earlier = old.get(recipe)?.identity;
    const parent = repeated.find((other) => other.pipeline === pipeline && parents.includes(other.stage));
    const own = earlier ? describeDifference(earlier, identity) : "it is new";
    const reason = own ?? (parent && `it builds on ${parent.stage}`);
    if (reason) repeated.push({ pipeline, stage: name, reason });
  }
  return repeated;
}
