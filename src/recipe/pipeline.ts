import { UsageError } from "../base/errors.ts";
import { offer } from "../base/suggest.ts";
import { isRecord } from "../config/values.ts";
import { type CallSite, captureSite, originOf } from "./origins/call-site.ts";
import { definitionOf, isRecipe, recipeFrom, type Source } from "./recipe.ts";
import type { Recipe } from "./types.ts";

// A registered symbol, so that a second installed copy of this package knows our pipelines.
const pipelineKey = Symbol.for("recipe-run.pipeline");

declare const pipelineBrand: unique symbol;
/** The result of `definePipeline`. A recipe file can export it in place of a recipe. */
export interface Pipeline {
  readonly [pipelineBrand]: true;
}

/** Any recipe will do, whatever the type of its config. */
type AnyRecipe = Record<keyof Recipe, unknown>;

/** A pipeline stage that needs more than its recipe. */
interface StageOptions<Name> {
  /** The recipe that the stage runs. */
  recipe: AnyRecipe;
  /** Stages that must succeed first, besides those that the recipe takes values from. */
  after?: readonly Name[];
  /** Glob patterns for the files that the stage reads. When one of those files changes, the stage runs again. */
  inputs?: readonly string[];
}

export interface Stage {
  name: string;
  recipe: Recipe;
  after: readonly string[];
  inputs: readonly string[] | undefined;
}

export interface PipelineDefinition {
  stages: Stage[];
  site: CallSite;
  source?: Source;
}

const STAGE_NAME = /^[A-Za-z_][\w-]*$/;
const OPTIONS = ["recipe", "after", "inputs"];

/**
 * Defines a pipeline: named runs, its stages, of which later ones use the results of earlier ones. A stage whose work
 * has been done before is not run again.
 */
export function definePipeline<Name extends string>(pipeline: {
  stages: Record<Name, AnyRecipe | StageOptions<NoInfer<Name>>>;
}): Pipeline {
  const site = captureSite();
  const refusal = (path: string[], reason: string) => new UsageError(`${originOf(site, ["0", ...path])}: ${reason}`);
  const extra = Object.keys(pipeline ?? {}).find((key) => key !== "stages");
  if (extra) throw refusal([extra], `definePipeline has no option ${extra}. It takes only stages.`);
  if (!isRecord(pipeline?.stages) || Object.keys(pipeline.stages).length === 0) {
    throw refusal([], "a pipeline needs stages, as in definePipeline({ stages: { pre: pretrain } }).");
  }
  const stages = Object.entries(pipeline.stages).map(([name, given]): Stage => {
    const path = ["stages", name];
    if (!STAGE_NAME.test(name)) throw refusal(path, `${name} cannot name a stage. Use letters, digits, _ and -.`);
    const options = isRecipe(given) ? { recipe: given } : given;
    if (!isRecord(options) || !isRecipe(options.recipe)) {
      throw refusal(path, `the stage ${name} must be a recipe, or { recipe, after, inputs }.`);
    }
    for (const [key, value] of Object.entries(options)) {
      if (!OPTIONS.includes(key)) throw refusal([...path, key], `a stage has no option ${key}. ${offer(key, OPTIONS)}`);
      const isList = Array.isArray(value) && value.every((item) => typeof item === "string" && item !== "");
      if (key !== "recipe" && value !== undefined && !isList) {
        throw refusal([...path, key], `${key} must be a list of text.`);
      }
    }
    const { after = [], inputs } = options as Partial<Stage>;
    return { name, recipe: options.recipe, after, inputs };
  });
  return pipelineFrom({ stages, site });
}

function pipelineFrom(definition: PipelineDefinition): Pipeline {
  return Object.defineProperty({}, pipelineKey, { value: definition }) as Pipeline;
}

export function isPipeline(value: unknown): value is Pipeline {
  return typeof value === "object" && value !== null && pipelineKey in value;
}

export function pipelineDefinitionOf(pipeline: Pipeline): PipelineDefinition {
  return Reflect.get(pipeline, pipelineKey);
}

/** The pipeline as it was loaded from a file. */
export function loadedPipeline(pipeline: Pipeline, source: Source, root: string): Pipeline {
  const { stages, site } = pipelineDefinitionOf(pipeline);
  const loaded = stages.map((stage) => ({
    ...stage,
    recipe: recipeFrom({ ...definitionOf(stage.recipe), source, root }),
  }));
  return pipelineFrom({ stages: loaded, site, source });
}

/** The recipe that a file exports, or the one of its pipeline's `stage`. `name` is how messages call the file. */
export function recipeIn(exported: Recipe | Pipeline, stage: string | undefined, name: string): Recipe {
  if (!isPipeline(exported)) return exported;
  if (stage === undefined) throw new UsageError(`${name} is a pipeline, and this needs a single recipe.`);
  const found = pipelineDefinitionOf(exported).stages.find((each) => each.name === stage);
  if (found) return found.recipe;
  throw new UsageError(`${name} no longer has the stage ${stage}. Put the stage back, or launch the pipeline again.`);
}
