import { setTimeout as sleep } from "node:timers/promises";
import writeFileAtomic from "write-file-atomic";
import type { Plan } from "../../../schemas/plan.ts";
import type { Status } from "../../../schemas/run.ts";
import { UsageError } from "../../config/errors.ts";
import { compile } from "../../plan/compile.ts";
import type { Recipe } from "../../plan/types.ts";
import { CALLBACKS_FILE, type CallbackAccess } from "../callback-code.ts";
import { placeSnapshot } from "../code/store.ts";
import { RunFolder } from "../folder.ts";
import { isLive } from "../follow.ts";
import { callbackCodeOf, type LaunchContext, snapshotFor } from "../launch.ts";
import type { Launch, LaunchOptions } from "../launcher.ts";
import { isAlive } from "../owner.ts";
import { trainerOf } from "../training-plan.ts";
import { trustCode } from "../trust.ts";
import { guardResume } from "./guard.ts";
import { type ResumePoint, resumePoint } from "./point.ts";
import { currentRecipe, recordedRecipe } from "./recipes.ts";

export interface ResumeRequest extends Pick<LaunchOptions, "maxParallel" | "detach"> {
  overrides: readonly string[];
  allowChanges: boolean;
  currentCode: boolean;
  library: CallbackAccess["library"];
}

/** The next attempt of each of these runs that has anything left to do. Nothing is changed yet. */
export async function planResume(
  context: LaunchContext,
  ended: readonly { run: RunFolder; status: Status }[],
  request: ResumeRequest,
): Promise<Launch[]> {
  const { launcher, dialog, workspace } = context;
  const recipes = new Map<string, Recipe | undefined>();
  const launches: Launch[] = [];
  for (const { run, status } of ended) {
    if (isLive(status.state))
      throw new UsageError(`${run.id} is ${status.state}. Wait for it, or: recipe cancel ${run.id}`);
    await awaitReaper(run, status.attempt);
    const hash = run.code().code_hash;
    if (!recipes.has(hash)) {
      const { currentCode, library } = request;
      recipes.set(
        hash,
        await (currentCode ? currentRecipe(run, workspace.dir, library) : recordedRecipe(run, library)),
      );
    }
    const finished = status.state === "succeeded";
    if (finished && request.overrides.length === 0 && !request.currentCode) {
      dialog.notice(nothingLeft(run));
      continue;
    }
    const point = await resumePoint(run, launcher);
    const plan = nextPlan(
      run,
      recipes.get(hash),
      status.reason === "stop_on_step" ? status.step : point.step,
      request.overrides,
    );
    const changes = guardResume(run.id, point.plan, plan, request.allowChanges);
    const trainer = trainerOf(plan);
    if (finished && (trainer ? trainer.max_iter === status.step : changes.length === 0)) {
      dialog.notice(nothingLeft(run));
      continue;
    }
    checkLength(run, plan, point);
    const origin = point.checkpoint ? `step ${point.step}` : "the start, since it has no checkpoint";
    dialog.notice([`${run.id} resumes from ${origin}`, ...changes].join("\n  "));
    launches.push({ run, attempt: status.attempt + 1, plan });
  }
  return launches;
}

/** Starts the attempts that `planResume` gave, or with `dryRun` returns what that would carry out. */
export async function startResume(
  context: LaunchContext,
  launches: readonly Launch[],
  { maxParallel, detach, allowChanges, currentCode }: ResumeRequest,
  dryRun: boolean,
): Promise<string | undefined> {
  const { launcher, workspace } = context;
  const [{ run: first, plan }] = launches as [Launch];
  const inPlace = currentCode && !detach && first.record.launcher.kind === "local";
  const snapshot = currentCode ? await snapshotFor(context, plan, inPlace) : undefined;
  try {
    const code = { hash: snapshot?.record.code_hash ?? first.code().code_hash, files: snapshot?.files };
    const options = { maxParallel, detach, inPlace, code };
    const changed = snapshot && { later_code: snapshot.record, project: workspace.dir };
    const drafts = launches.map((launch) => ({
      ...launch,
      run: new RunFolder(launch.run.dir, { ...launch.run.record, ...changed }),
    }));
    if (dryRun) return await launcher.describe(drafts, options);
    await launcher.preflight(drafts, options);

    const callbackCode = callbackCodeOf(launches.map((launch) => launch.plan));
    if (callbackCode) trustCode(callbackCode);
    for (const { run, attempt, plan } of launches) {
      run.addAttempt(attempt, plan, { allowChanges });
      if (snapshot) placeSnapshot(snapshot.file, run.laterCodeFile(snapshot.record.code_hash));
      run.update({ ...changed, cleaned: undefined });
      if (callbackCode) writeFileAtomic.sync(run.path(CALLBACKS_FILE), callbackCode);
    }
    await launcher.start(launches, options);
    return undefined;
  } finally {
    snapshot?.discard?.();
  }
}

function nextPlan(run: RunFolder, recipe: Recipe | undefined, stepReached: number, overrides: readonly string[]): Plan {
  const last = run.plan();
  const stopped = (trainerOf(last)?.stop_on_step ?? Number.POSITIVE_INFINITY) <= stepReached;
  const all = [...last.overrides, ...(stopped ? ["trainer.stop_on_step=null"] : []), ...overrides];
  if (recipe) return compile(recipe, all, { name: last.recipe });
  if (all.length === last.overrides.length) return last;
  throw new UsageError(
    `${run.id} was launched from a sealed plan and has no recipe, so nothing in it can change, not even ` +
      "trainer.stop_on_step. Start a new run with checkpoint.load_from set to this one.",
  );
}

function checkLength(run: RunFolder, plan: Plan, { step }: ResumePoint): void {
  const { max_iter = step, stop_on_step } = trainerOf(plan) ?? {};
  if (max_iter < step)
    throw new UsageError(`trainer.max_iter is ${max_iter}, and ${run.id} has done ${step} steps already.`);
  if (stop_on_step != null && stop_on_step <= step) {
    throw new UsageError(`trainer.stop_on_step is ${stop_on_step}, and ${run.id} has done ${step} steps already.`);
  }
}

function nothingLeft(run: RunFolder): string {
  const advice = trainerOf(run.plan()) ? " To train on, raise trainer.max_iter and add --allow-changes." : "";
  return `${run.id} has finished, so there is nothing to resume.${advice}`;
}

/** The workers of a launcher that was killed a moment ago may still be saving. */
async function awaitReaper(run: RunFolder, attempt: number): Promise<void> {
  const reaper = run.owner(attempt)?.reaper;
  while (reaper && isAlive(reaper)) await sleep(50);
}
