import { relative } from "node:path";
import { openLauncher } from "../../../launchers/registry.ts";
import { PIPELINE_FORMAT, type PipelineRecord } from "../../../schemas/pipeline.ts";
import { isRecipeError, UsageError } from "../../base/errors.ts";
import type { CompiledPipeline, CompiledStage } from "../../pipeline/compile.ts";
import { forPipeline, newAudience, warnOfUnsetSecrets } from "../../runs/audience.ts";
import { forStage, type Snapshot } from "../../runs/code/snapshot.ts";
import { callbackCodeOf, codeOption, type LaunchContext, snapshotFor } from "../../runs/launch.ts";
import type { Launch, Launcher, LaunchOptions } from "../../runs/launcher.ts";
import { noteStageRun } from "../../runs/reuse/lookup.ts";
import { createRuns, draftRuns, newId } from "../../runs/store/create.ts";
import { noteLaunch } from "../../runs/store/find.ts";
import { RunFolder } from "../../runs/store/folder.ts";
import { writePipeline } from "../../runs/store/pipelines.ts";
import { recordParents } from "../../runs/upstream.ts";
import { checkHydraPlacement } from "../hydra-placement.ts";
import type { Placement } from "../launch.ts";
import { findParents, parentsToAwait } from "../parents.ts";
import type { Session } from "../session.ts";
import { batchesFor } from "./batches.ts";
import { type Decision, decide, identityWithParents, type ReuseChoices } from "./decide.ts";
import { alone } from "./lock.ts";
import { observePresent, type Present } from "./present.ts";

export interface PipelineRequest extends Placement, ReuseChoices {
  dryRun?: boolean;
  /** Hears what will be reused and what will run, before anything starts. */
  onDecided(decisions: readonly Decision[]): void;
}

interface Launched {
  pipeline: PipelineRecord;
  runs: RunFolder[];
}

type Context = LaunchContext & Session;

/** Starts the stages that have to run, all at once. In a dry run it only decides, and gives nothing. */
export async function launchPipeline(
  session: Session,
  pipeline: CompiledPipeline,
  request: PipelineRequest,
): Promise<Launched | undefined> {
  if (request.runDir !== undefined) {
    throw new UsageError(
      "A pipeline finds its earlier runs in the project's folder of runs, so it takes no --run-dir.",
    );
  }
  const plans = pipeline.stages.map(({ plan }) => plan);
  checkHydraPlacement(session.workspace, plans, request.on);
  warnOfUnsetSecrets(session.workspace, session.dialog);
  const context = { ...session, launcher: await openLauncher(request.on, session) };
  try {
    const present = await observePresent(context, pipeline.stages);
    const decided = async (): Promise<Decision[]> => {
      const decisions = await decide(context, pipeline, present, request);
      request.onDecided(decisions);
      return decisions;
    };
    if (request.dryRun) return void (await decided());
    return await alone(session, async () => launchStages(context, pipeline.name, await decided(), present, request));
  } finally {
    await context.launcher.close();
  }
}

/** Takes the steps of `launchRuns`, but each for all stages, so that nothing starts if one stage fails its pre-flight. */
async function launchStages(
  context: Context,
  name: string,
  decisions: readonly Decision[],
  present: Present,
  request: PipelineRequest,
): Promise<Launched> {
  const { workspace } = context;
  const { maxParallel, skipPreflight, queue } = request;
  const toRun = decisions.filter(({ run }) => !run).map(({ stage }) => stage);
  const runs = new Map(decisions.flatMap(({ stage, run }) => (run ? [[stage, run] as const] : [])));
  const finished = new Set(decisions.flatMap(({ run, isLive }) => (run && !isLive ? run : [])));
  const outside = findParents(context, request.after ?? []);
  const awaited = await parentsToAwait(context, outside);
  const plans = toRun.map(({ plan }) => plan);
  const snapshot = plans.length > 0 ? await snapshotFor(context, plans, false) : undefined;
  const batches: { launcher: Launcher; launches: Launch[]; options: LaunchOptions }[] = [];

  function draft(launcher: Launcher, stage: CompiledStage): Launch {
    const { record, ...archive } = snapshot as Snapshot;
    const own = { plans: [stage.plan], snapshot: { ...archive, record: forStage(record, stage.stage) } };
    const [launch] = draftRuns(workspace, launcher, own) as [Launch];
    const runOf = (parent: CompiledStage): RunFolder => runs.get(parent) as RunFolder;
    const parents = [...new Set(stage.parents.map(runOf))];
    const named = new Map(stage.parents.map((parent) => [parent.stage, runOf(parent)]));
    // A stage that has no parent in the pipeline waits for those of the whole pipeline.
    recordParents(launch, parents.length > 0 ? parents : outside, named);
    const hashOf = (parent: CompiledStage): string =>
      (toRun.includes(parent) ? parent.plan : runOf(parent).plan()).hash;
    launch.run.record.identity = identityWithParents(stage, present, runOf, hashOf);
    launch.run.record.inputs = present.inputs(stage);
    runs.set(stage, launch.run);
    return { ...launch, after: [...parents.filter((parent) => !finished.has(parent)), ...awaited] };
  }

  try {
    for (const stages of batchesFor(context.launcher, toRun, maxParallel)) {
      // A launcher remembers what its pre-flight has found, so each batch has its own. They share one login.
      const launcher = await openLauncher(request.on, context);
      const code = codeOption(snapshot as Snapshot);
      const batch = {
        launcher,
        launches: [] as Launch[],
        options: { maxParallel, skipPreflight, queue, code, detach: true },
      };
      batches.push(batch);
      batch.launches = stages.map((stage) => draft(launcher, stage));
      await launcher.preflight(batch.launches, batch.options).catch((error) => {
        if (isRecipeError(error) && stages.length === 1) error.message += `\nThat is in the stage ${stages[0]?.name}.`;
        throw error;
      });
    }
    const record = recordOf(context, name, decisions, runs);
    const own = new Map(toRun.map((stage) => [stage.name, runs.get(stage) as RunFolder]));
    const audience = forPipeline(newAudience(workspace), record, own);
    for (const run of own.values()) run.record.audience = audience;
    const callbackCode = callbackCodeOf(plans);
    for (const { launcher, launches } of batches) {
      createRuns(workspace, launcher, launches, { plans, snapshot: snapshot as Snapshot, callbackCode });
    }
    for (const stage of toRun) noteStageRun(workspace.runsDir, runs.get(stage) as RunFolder);
    writePipeline(workspace, record);
    noteLaunch(workspace, record.id);
    await startAll(batches, record);
    // A new run's folder is opened again, since its launcher has added to its record.
    const opened = decisions.map(({ stage, run }) => run ?? new RunFolder((runs.get(stage) as RunFolder).dir));
    return { pipeline: record, runs: [...new Map(opened.map((run) => [run.dir, run])).values()] };
  } finally {
    snapshot?.discard?.();
    for (const { launcher } of batches) await launcher.close();
  }
}

async function startAll(
  batches: readonly { launcher: Launcher; launches: Launch[]; options: LaunchOptions }[],
  { id }: PipelineRecord,
): Promise<void> {
  try {
    for (const { launcher, launches, options } of batches) await launcher.start(launches, options);
  } catch (error) {
    if (isRecipeError(error)) error.message += `\nThe stages before it go on. To start the rest: recipe resume ${id}`;
    throw error;
  }
}

function recordOf(
  { workspace }: Session,
  recipe: string,
  decisions: readonly Decision[],
  runs: ReadonlyMap<CompiledStage, RunFolder>,
): PipelineRecord {
  const now = new Date();
  const stages = decisions.map(({ stage, run: earlier }) => {
    const { id, dir } = runs.get(stage) as RunFolder;
    const { name, varied } = stage;
    return {
      name,
      stage: stage.stage,
      varied,
      id,
      dir: relative(workspace.runsDir, dir),
      reused: earlier !== undefined,
    };
  });
  return { format: PIPELINE_FORMAT, id: newId(now), recipe, created: now.getTime() / 1000, stages };
}
