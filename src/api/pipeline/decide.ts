// For each stage: which earlier run stands for it, or why it must run.
import { resolve } from "node:path";
import type { Identity } from "../../../schemas/pipeline.ts";
import type { Status } from "../../../schemas/run.ts";
import { UsageError } from "../../base/errors.ts";
import { offer } from "../../base/suggest.ts";
import type { CompiledPipeline, CompiledStage } from "../../pipeline/compile.ts";
import { describeDifference, digestOf } from "../../pipeline/identity.ts";
import { fetchStatuses, isLive } from "../../runs/judging/follow.ts";
import type { LaunchContext } from "../../runs/launch.ts";
import { identityOf, runsWithIdentity } from "../../runs/reuse/lookup.ts";
import { findRuns } from "../../runs/store/find.ts";
import { RunFolder } from "../../runs/store/folder.ts";
import { listPipelines } from "../../runs/store/pipelines.ts";
import type { Session } from "../session.ts";
import { hasSucceeded } from "../success.ts";
import type { Present } from "./present.ts";
import { ReuseJudge } from "./reusable.ts";

export interface ReuseChoices {
  /** Stages that run although an earlier run would do. */
  fresh?: readonly string[];
  /** Each is `STAGE=RUN`. */
  reuse?: readonly string[];
}

export type Decision = { stage: CompiledStage } & (
  | { run: RunFolder; isLive: boolean; reason?: undefined }
  | { run?: undefined; isLive?: undefined; reason: string }
);

type Context = LaunchContext & Session;

export async function decide(
  context: Context,
  pipeline: CompiledPipeline,
  present: Present,
  choices: ReuseChoices,
): Promise<Decision[]> {
  const fresh = new Set((choices.fresh ?? []).flatMap((name) => stagesCalled(pipeline, name, "--fresh")));
  const given = await givenRuns(context, pipeline, choices.reuse ?? [], fresh);
  const judge = new ReuseJudge(context, present);
  const decisions = new Map<CompiledStage, Decision>();
  let earlier: Map<string, RunFolder> | undefined;

  async function decideOne(stage: CompiledStage): Promise<Decision> {
    if (fresh.has(stage)) return { stage, reason: "--fresh says so" };
    const unfinished = stage.parents.find((parent) => !decisions.get(parent)?.run);
    if (unfinished) return { stage, reason: `it builds on ${unfinished.name}, which runs` };
    const identity = identityWithParents(stage, present, (parent) => decisions.get(parent)?.run as RunFolder);
    let reason: string | undefined;
    // Two stages may be alike, and each then keeps its own run.
    const isOwn = ({ record }: RunFolder): number => Number(record.recipe === stage.plan.recipe);
    for (const run of runsWithIdentity(context.workspace.runsDir, identity).sort((a, b) => isOwn(b) - isOwn(a))) {
      const status = await statusOf(context, run);
      const objection = await judge.objection(stage, run, status);
      if (!objection) return { stage, run, isLive: isLive(status.state) };
      reason ??= `${run.id} cannot be reused: ${objection}`;
    }
    earlier ??= lastRuns(context, pipeline.name);
    const last = earlier.get(stage.name) ?? earlier.get(stage.stage);
    const before = last && identityOf(last);
    return { stage, reason: reason ?? (before && describeDifference(before, identity)) ?? "it has no earlier run" };
  }

  for (const stage of pipeline.stages) decisions.set(stage, given.get(stage) ?? (await decideOne(stage)));
  present.digests.save();
  return [...decisions.values()];
}

/** A parent that has been resumed with a change since, as for more steps, is another parent. */
export function identityWithParents(
  stage: CompiledStage,
  { identities }: Present,
  runOf: (parent: CompiledStage) => RunFolder,
  hashOf = (parent: CompiledStage): string => runOf(parent).plan().hash,
): Identity {
  const parents = stage.parents.map((parent) => [
    `the run of ${parent.stage}`,
    digestOf([runOf(parent).id, hashOf(parent)]),
  ]);
  return { ...identities.get(stage), ...Object.fromEntries(parents) };
}

async function statusOf({ launcher, access }: Context, run: RunFolder): Promise<Status> {
  return (await fetchStatuses([run], launcher, access))[0] as Status;
}

/** Under a sweep, a stage's name stands for all its copies. */
function stagesCalled({ name: pipeline, stages }: CompiledPipeline, name: string, flag: string): CompiledStage[] {
  const found = stages.filter((stage) => stage.name === name || stage.stage === name);
  if (found.length > 0) return found;
  const known = [...new Set(stages.map(({ stage }) => stage))];
  throw new UsageError(`${flag}: ${pipeline} has no stage ${name}. ${offer(name, known)}`);
}

async function givenRuns(
  context: Context,
  pipeline: CompiledPipeline,
  pairs: readonly string[],
  fresh: ReadonlySet<CompiledStage>,
): Promise<Map<CompiledStage, Decision>> {
  const given = new Map<CompiledStage, Decision>();
  const { place } = context.launcher.handle("stage", "stage");
  for (const pair of pairs) {
    const refusal = (reason: string): UsageError => new UsageError(`--reuse ${pair}: ${reason}`);
    const [, name, runName] = /^([^=]+)=(.+)$/s.exec(pair) ?? [];
    if (!name || !runName) throw refusal("write STAGE=RUN.");
    const stages = stagesCalled(pipeline, name, "--reuse");
    if (stages.some((stage) => fresh.has(stage))) throw refusal(`--fresh names ${name} too. Leave one out.`);
    const [run, ...others] = findRuns(context.workspace, runName).runs;
    if (!run || others.length > 0) throw refusal("that is more than one run. Name one of them.");
    const own = run.record.launcher.place;
    if (own !== place) throw refusal(`that run is on ${own}, and the pipeline is to run on ${place}.`);
    const status = await statusOf(context, run);
    if (!hasSucceeded(status) && !isLive(status.state)) {
      throw refusal(
        `that run has not succeeded (${status.state}: ${status.message}). Continue it first: recipe resume ${run.id}`,
      );
    }
    for (const stage of stages) given.set(stage, { stage, run, isLive: isLive(status.state) });
  }
  return given;
}

/** The run that each stage had in the latest launch that had it. It only serves to say what has changed. */
function lastRuns({ workspace }: Context, name: string): Map<string, RunFolder> {
  const stages = listPipelines(workspace).flatMap((record) => (record.recipe === name ? record.stages : []));
  return new Map(
    stages.flatMap((stage) => {
      const run = new RunFolder(resolve(workspace.runsDir, stage.dir));
      return [stage.stage, stage.name].map((key) => [key, run] as const);
    }),
  );
}
