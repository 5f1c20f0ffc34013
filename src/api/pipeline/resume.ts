import { openRunLauncher } from "../../../launchers/registry.ts";
import { UsageError } from "../../base/errors.ts";
import { overridesByStage } from "../../pipeline/overrides.ts";
import { forPipeline, newAudience, warnOfUnsetSecrets } from "../../runs/audience.ts";
import { isLive } from "../../runs/judging/follow.ts";
import { planResume, type ResumedLaunch, startResume } from "../../runs/resume/resume.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { writePipeline } from "../../runs/store/pipelines.ts";
import { parentsOfResume } from "../parents.ts";
import type { ResumeChoices } from "../resume.ts";
import { batchesFor } from "./batches.ts";
import { alone } from "./lock.ts";
import { fetchPipelineStatus, type PipelineSession, type StageStatus } from "./status.ts";

/** Continues the stages that have ended without success, and lets those behind them wait again. Gives what a dry run would do. */
export async function resumePipeline(
  session: PipelineSession,
  overrides: readonly string[],
  choices: ResumeChoices,
): Promise<string[]> {
  if (choices.fromStep !== undefined || choices.failed) {
    throw new UsageError(
      "--from-step and --failed do not apply to a pipeline. Resume one stage's run by its own id, and then resume the pipeline.",
    );
  }
  return alone(session, async () => {
    const { workspace, pipeline, launcher } = session;
    const { dryRun = false, allowChanges = false, currentCode = false } = choices;
    const request = {
      ...choices,
      overrides: [],
      allowChanges,
      currentCode,
      detach: true,
      library: session.access.library,
    };
    const launches = await planStages(session, overrides, request);
    if (launches.length > 0) warnOfUnsetSecrets(workspace, session.dialog);
    const resumed = new Set(launches.map(({ run }) => run.id));
    const awaited = pipeline.stages.flatMap(({ name, id, reused }) => {
      const run = !reused || resumed.has(id) ? session.runs.find((each) => each.id === id) : undefined;
      return run ? [[name, run] as const] : [];
    });
    const audience = forPipeline(newAudience(workspace), pipeline, new Map(awaited));
    const descriptions: string[] = [];
    for (const batch of batchesFor(launcher, launches, choices.maxParallel)) {
      const own = await openRunLauncher(batch[0]?.run as RunFolder, session);
      // A dry run has no jobs for a later stage to wait for.
      const shown = dryRun ? batch.map((launch) => ({ ...launch, after: [] })) : batch;
      const description = await startResume(
        { ...session, launcher: own },
        shown,
        { ...request, audience },
        dryRun,
      ).finally(() => own.close());
      if (description) descriptions.push(description);
    }
    if (pipeline.cancelled && !dryRun) writePipeline(workspace, Object.assign(pipeline, { cancelled: undefined }));
    return descriptions;
  });
}

async function planStages(
  session: PipelineSession,
  overrides: readonly string[],
  request: Parameters<typeof planResume>[2],
): Promise<ResumedLaunch[]> {
  const { stages } = await fetchPipelineStatus(session);
  const own = overridesByStage(overrides, [...new Set(stages.map(({ stage }) => stage))]);
  const hasWorkLeft = ({ state }: StageStatus): boolean => state !== "succeeded" && !isLive(state);
  for (const [name, changes] of own) {
    if (changes.length === 0 || stages.some((stage) => stage.stage === name && hasWorkLeft(stage))) continue;
    throw new UsageError(
      `The stage ${name} has succeeded or is still going. To change it, launch the pipeline again with that override.`,
    );
  }
  const going = new Map(stages.flatMap(({ run, state }) => (run && isLive(state) ? [[run.id, run] as const] : [])));
  const members = new Set(stages.map(({ id }) => id));
  const launches: ResumedLaunch[] = [];
  for (const { name, stage, run, status, state, message } of stages.filter(hasWorkLeft)) {
    if (!run || !status)
      throw new UsageError(`The run of the stage ${name} has been removed. Launch the pipeline again.`);
    if (state === "unknown" && !request.force) {
      throw new UsageError(
        `The stage ${name} may still be running: ${message}. If you know that it is not, add --force.`,
      );
    }
    if (going.has(run.id)) continue;
    const dialog = { ...session.dialog, notice: (notice: string) => session.dialog.notice(`${name}: ${notice}`) };
    const [launch] = await planResume({ ...session, dialog }, [{ run, status }], {
      ...request,
      overrides: own.get(stage) ?? [],
    });
    if (!launch) continue;
    const outside = await parentsOfResume(session, [run], { ...request, except: members });
    launches.push({
      ...launch,
      after: [...(run.record.after ?? []).flatMap(({ id }) => going.get(id) ?? []), ...outside],
    });
    going.set(run.id, run);
  }
  if (launches.length === 0) session.dialog.notice("No stage has anything left to resume.");
  return launches;
}
