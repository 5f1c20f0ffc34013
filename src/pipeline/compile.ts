import type { Plan } from "../../schemas/plan.ts";
import { isRecipeError, UsageError } from "../base/errors.ts";
import { compile, groupsOf, type SweepOptions } from "../compile/compile.ts";
import { expandSweep } from "../config/override/sweep.ts";
import { ConfigError, type Problem } from "../config/problems.ts";
import { type Pipeline, pipelineDefinitionOf, type Stage } from "../recipe/pipeline.ts";
import { handoverProblems } from "./handover.ts";
import { orderStages } from "./order.ts";
import { overridesByStage } from "./overrides.ts";

/** One run that a pipeline asks for. */
export interface CompiledStage {
  /** Under a sweep, each copy of a stage is `NAME[INDEX]`. */
  name: string;
  stage: string;
  plan: Plan;
  parents: CompiledStage[];
  inputs: readonly string[] | undefined;
  /** The swept overrides of this stage and of those that it builds on. */
  varied: string[];
}

export interface CompiledPipeline {
  name: string;
  /** Parents come before their children. */
  stages: CompiledStage[];
}

/** Compiles and checks every stage, or throws one error for all. Points of a sweep share the stages that they do not vary. */
export function compilePipeline(
  pipeline: Pipeline,
  overrides: readonly string[],
  { sweeps, zip, ...options }: SweepOptions & { sweeps?: boolean } = {},
): CompiledPipeline {
  const { stages, site, source } = pipelineDefinitionOf(pipeline);
  const name = options.name ?? source?.name.replace(/^.*\//, "") ?? "pipeline";
  const names = stages.map((stage) => stage.name);
  const optionsOf = (group: string): string[] | undefined => {
    const stage = stages.find((each) => group.startsWith(`${each.name}.`));
    return stage && groupsOf(stage.recipe)[group.slice(stage.name.length + 1)];
  };
  const points = sweeps ? expandSweep(overrides, { zip, optionsOf }) : [{ overrides, varied: [] }];

  const plans = new Map<string, Plan>();
  const planOf = (stage: Stage, own: readonly string[]): Plan => {
    const key = JSON.stringify([stage.name, own]);
    if (!plans.has(key)) plans.set(key, compile(stage.recipe, own, { ...options, name: `${name}.${stage.name}` }));
    return plans.get(key) as Plan;
  };
  const compiled = new Map<string, CompiledStage>();
  for (const point of points) {
    const own = overridesByStage(point.overrides, names);
    const planned = planAll(name, stages, (stage) => planOf(stage, own.get(stage.name) ?? []));
    const inPoint = new Map<string, CompiledStage>();
    for (const { stage, plan, parents: parentNames } of orderStages(name, planned, site)) {
      const parents = parentNames.map((parent) => inPoint.get(parent) as CompiledStage);
      const inherited = new Set(parents.flatMap(({ varied }) => varied));
      const isOwn = (text: string): boolean => text.replace(/^[+~]+/, "").startsWith(`${stage.name}.`);
      const varied = point.varied.filter((text) => isOwn(text) || inherited.has(text));
      const key = JSON.stringify([stage.name, varied]);
      const fresh = { name: stage.name, stage: stage.name, plan, parents, inputs: stage.inputs, varied };
      compiled.set(key, compiled.get(key) ?? fresh);
      inPoint.set(stage.name, compiled.get(key) as CompiledStage);
    }
  }
  const all = [...compiled.values()];
  const problems = all.flatMap((stage) => inStage(stage.stage, handoverProblems(stage)));
  if (problems.length > 0) throw new ConfigError(name, problems);
  for (const stage of names) {
    const copies = all.filter((each) => each.stage === stage);
    if (copies.length > 1) for (const [index, copy] of copies.entries()) copy.name = `${stage}[${index}]`;
  }
  return { name, stages: all };
}

function planAll(name: string, stages: readonly Stage[], planOf: (stage: Stage) => Plan): Map<Stage, Plan> {
  const plans = new Map<Stage, Plan>();
  const problems: Problem[] = [];
  for (const stage of stages) {
    try {
      plans.set(stage, planOf(stage));
    } catch (error) {
      if (error instanceof ConfigError) problems.push(...inStage(stage.name, error.problems));
      else throw isRecipeError(error) ? new UsageError(`${error.message}\nThat is in the stage ${stage.name}.`) : error;
    }
  }
  if (problems.length > 0) throw new ConfigError(name, problems);
  return plans;
}

/** Names each problem's key as an override of the pipeline would. */
function inStage(stage: string, problems: readonly Problem[]): Problem[] {
  return problems.map((problem) => ({ ...problem, path: problem.path.replace(/^[+~]*/, `$&${stage}.`) }));
}
