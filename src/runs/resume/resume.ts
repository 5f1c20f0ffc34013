import type { Audience } from "../../../schemas/audience.ts";
import { RESUME_FILE, type ResumeRecord } from "../../../schemas/checkpoint.ts";
import type { RunRecord, Status } from "../../../schemas/run.ts";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { UsageError } from "../../base/errors.ts";
import { makePrivate } from "../../base/privacy.ts";
import { hasPrivateSettings } from "../../project/settings.ts";
import { trustCode } from "../../project/trust.ts";
import type { Recipe } from "../../recipe/types.ts";
import { adviceOnFinished, checkLength, endsAt } from "../../training/resuming.ts";
import { newAudience } from "../audience.ts";
import { forStage, PARTIAL_CODE } from "../code/snapshot.ts";
import { placeSnapshot } from "../code/store.ts";
import { type CallbackAccess, replaceCallbackCode, storedCallbackCode } from "../judging/callback-code.ts";
import { isLive } from "../judging/follow.ts";
import { callbackCodeOf, type LaunchContext, runsInPlace, snapshotFor } from "../launch.ts";
import type { Launch, LaunchOptions } from "../launcher.ts";
import { RunFolder } from "../store/folder.ts";
import { recordText } from "../store/records.ts";
import { syncRecords } from "../store/sync-records.ts";
import { guardResume } from "./guard.ts";
import { nextPlan } from "./next-plan.ts";
import { resumePoint } from "./point.ts";
import { currentRecipe, projectOf, recordedRecipe } from "./recipes.ts";

export interface ResumeRequest
  extends Pick<LaunchOptions, "maxParallel" | "sharedBy" | "detach" | "after" | "skipPreflight" | "queue"> {
  /** Continue from the checkpoint of this step, in place of the newest good one. */
  fromStep?: number;
  /** Take that checkpoint although it has changed since the program reported it. */
  force?: boolean;
  /** The runs' notification rules and trackers. If unset, they are taken from the settings. */
  audience?: Audience;
  overrides: readonly string[];
  allowChanges: boolean;
  currentCode: boolean;
  library: CallbackAccess["library"];
}

export interface ResumedLaunch extends Launch {
  /** The step that `recipe resume` announced. The worker refuses to start from an earlier one. */
  announced: ResumeRecord;
}

/** The next attempt of each of these runs that has anything left to do. Nothing is changed yet. */
export async function planResume(
  context: LaunchContext,
  ended: readonly { run: RunFolder; status: Status }[],
  request: ResumeRequest,
): Promise<ResumedLaunch[]> {
  const { launcher, dialog, workspace } = context;
  const recipes = new Map<string, Recipe | undefined>();
  const launches: ResumedLaunch[] = [];
  const done: RunFolder[] = [];
  for (const { run, status } of ended) {
    if (isLive(status.state))
      throw new UsageError(`${run.id} is ${status.state}. Wait for it, or: recipe cancel ${run.id}`);
    const hash = run.code().code_hash;
    if (!recipes.has(hash)) {
      const loading = request.currentCode
        ? currentRecipe(run, workspace.dir, request.library)
        : recordedRecipe(run, projectOf(run, workspace), request.library);
      recipes.set(hash, await loading);
      if (run.code().partial && !request.currentCode) dialog.notice(`warning: ${PARTIAL_CODE}`);
    }
    const finished = status.state === "succeeded" && request.fromStep === undefined;
    if (finished && request.overrides.every(isAboutLaunching) && !request.currentCode) {
      done.push(run);
      continue;
    }
    const attempt = status.attempt + 1;
    const wish = { attempt, fromStep: request.fromStep, force: request.force, failedAtStep: status.failed_at_step };
    const point = await resumePoint(run, launcher, wish);
    const { step } = point.record;
    const plan = nextPlan(
      run,
      recipes.get(hash),
      status.reason === "stop_on_step" ? status.step : step,
      request.overrides,
    );
    const changes = guardResume(run.id, point.plan, plan, request.allowChanges);
    if (finished && (endsAt(plan, status.step) ?? changes.length === 0)) {
      done.push(run);
      continue;
    }
    checkLength(run.id, plan, step);
    dialog.notice([`${run.id} resumes from ${point.origin}`, ...point.notes, ...changes].join("\n  "));
    const failure = status.state === "failed" ? status.message : undefined;
    launches.push({ run, attempt, plan, announced: { ...point.record, ...(failure && { failure }) } });
  }
  if (done.length > 0) dialog.notice(nothingLeft(done));
  return launches;
}

/** Starts the attempts that `planResume` gave, or with `dryRun` returns what that would carry out. */
export async function startResume(
  context: LaunchContext,
  launches: readonly ResumedLaunch[],
  request: ResumeRequest,
  dryRun: boolean,
): Promise<string | undefined> {
  const { launcher, workspace } = context;
  const { maxParallel, sharedBy, detach, after, skipPreflight, queue, allowChanges, currentCode } = request;
  // Notifications follow today's settings. The recorded ones may hold commands that somebody else wrote.
  const { audience = newAudience(workspace) } = request;
  const [{ run: first }] = launches as [ResumedLaunch];
  const plans = launches.map(({ plan }) => plan);
  const inPlace = runsInPlace(launcher, { detach, currentCode });
  const snapshot = currentCode ? await snapshotFor(context, plans, inPlace) : undefined;
  try {
    const { code_hash, file } = snapshot ? { ...snapshot.record, file: snapshot.file } : first.code();
    const code = { hash: code_hash, archive: file, files: snapshot?.files };
    const options = { maxParallel, sharedBy, detach, after, skipPreflight, queue, inPlace, code };
    const changesTo = (run: RunFolder): Partial<RunRecord> =>
      snapshot
        ? { later_code: forStage(snapshot.record, run.code().source?.stage), project: workspace.dir, audience }
        : { project: projectOf(first, workspace), audience };
    const drafts = launches.map((launch) => ({
      ...launch,
      run: new RunFolder(launch.run.dir, { ...launch.run.record, ...changesTo(launch.run) }),
    }));
    if (dryRun) return await launcher.describe(drafts, options);
    await launcher.preflight(drafts, options);

    const callbackCode = callbackCodeOf(plans);
    const isPrivate = snapshot?.hasPrivateRecipe || hasPrivateSettings(workspace);
    for (const { run, attempt, plan, announced } of launches) {
      // Only its owner can change the mode of a folder that a group shares.
      if (isPrivate) unlessDiskFails(() => makePrivate(run.dir));
      run.addAttempt(attempt, plan, { allowChanges, files: { [RESUME_FILE]: recordText(announced) }, durable: false });
      if (snapshot) placeSnapshot(snapshot.file, run.laterCodeFile(snapshot.record.code_hash));
      run.update({ ...changesTo(run), cleaned: undefined }, { durable: false });
      // The stored bundle is of the recorded code too, and unlike ours was not built in a temporary folder.
      const stored = currentCode ? undefined : storedCallbackCode(run.dir);
      if (stored) trustCode(stored);
      else if (callbackCode) replaceCallbackCode(run, callbackCode);
    }
    // Flushing once for all is much quicker than for each point of a sweep.
    syncRecords(launches);
    await launcher.start(launches, options);
    return undefined;
  } finally {
    snapshot?.discard?.();
  }
}

/**
 * Whether an override changes only where a run happens, which gives a finished run no more to do. `launcher.env` may.
 */
function isAboutLaunching(override: string): boolean {
  return /^[+~]*launcher\.(?!env\b)/.test(override);
}

function nothingLeft(done: readonly RunFolder[]): string {
  const run = done[0] as RunFolder;
  const subject = done.length === 1 ? `${run.id} has` : `${done.length} points of the sweep have`;
  const advice = adviceOnFinished(run.plan());
  return `${subject} finished, so there is nothing to resume${done.length === 1 ? "" : " in those"}.${advice ? ` ${advice}` : ""}`;
}
