import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { openLauncher } from "../../launchers/registry.ts";
import type { Plan } from "../../schemas/plan.ts";
import { type DriverRequest, SEARCH_FORMAT, type SearchRecord, searchFiles } from "../../schemas/search.ts";
import { checkHydraPlacement, hydraParallelism } from "../api/hydra-placement.ts";
import type { Placement } from "../api/launch.ts";
import type { Session } from "../api/session.ts";
import { isRecipeError, UsageError } from "../base/errors.ts";
import { makeFolder } from "../base/make-folder.ts";
import { makePrivate } from "../base/privacy.ts";
import { thisProcess } from "../base/process-identity.ts";
import { counted } from "../base/wording.ts";
import { recipeOf } from "../compile/compile.ts";
import { planText } from "../plan/plan-file.ts";
import { hasPrivateSettings } from "../project/settings.ts";
import { trustCode } from "../project/trust.ts";
import { requirePython } from "../python/find.ts";
import { sourceOf } from "../recipe/load/load.ts";
import { newAudience, warnOfUnsetSecrets } from "../runs/audience.ts";
import type { Snapshot } from "../runs/code/snapshot.ts";
import { placeSnapshot } from "../runs/code/store.ts";
import { checkHasTask, codeOption, describeLaunch, type LaunchContext, snapshotFor } from "../runs/launch.ts";
import type { Launch, Launcher } from "../runs/launcher.ts";
import { pythonNeeds } from "../runs/python-needs.ts";
import { draftRuns, makeRunsDir } from "../runs/store/create.ts";
import { noteLaunch } from "../runs/store/find.ts";
import { RunFolder } from "../runs/store/folder.ts";
import { writeRecord } from "../runs/store/records.ts";
import type { DefinedSearch } from "./define.ts";
import { SearchFolder, searchesDir, unlist } from "./folder.ts";
import { callDriver, forgetWhatWasHeard, lookAtSearch, type SearchSession } from "./session.ts";

export interface DriverChoices extends Pick<Placement, "detach" | "maxParallel" | "skipPreflight" | "queue"> {
  /** Continue trials whose state is unknown too. */
  force?: boolean;
  /** Continue trials that have failed too. */
  failed?: boolean;
}

/** Opens the launcher that a new search is to use, for the time that `use` takes. */
export async function withSearchPlace<T>(
  session: Session,
  { plans }: DefinedSearch,
  { on, after, runDir }: Placement,
  use: (context: LaunchContext & Session) => Promise<T>,
): Promise<T> {
  checkHasTask(plans[0] as Plan);
  checkHydraPlacement(session.workspace, plans, on);
  if (after)
    throw new UsageError("A search or a pruned sweep cannot wait for --after. Start it once that run has ended.");
  const launcher = await openLauncher(on, session);
  try {
    if (launcher.needsConnection && !launcher.callDriver) {
      throw new UsageError(
        `A search or a pruned sweep runs on this machine, an SSH box or Slurm, and ${on} is none of them. Sweep over a grid there, without --trials and --prune.`,
      );
    }
    if (launcher.needsConnection && runDir !== undefined) {
      throw new UsageError(`A search on ${on} keeps its folder there, so it takes no --run-dir.`);
    }
    return await use({ ...session, launcher });
  } finally {
    await launcher.close();
  }
}

/** What would be carried out for the points with which the search is checked. */
export function describeSearch(context: LaunchContext, defined: DefinedSearch, placement: Placement): Promise<string> {
  const { runDir, skipPreflight, queue } = placement;
  const [plans, varied] = [defined.plans.slice(0, 1), defined.varied.slice(0, 1)];
  return describeLaunch(context, { plans, varied, runDir, skipPreflight, queue, detach: true });
}

/** Checks the launch, makes the search's folder and starts its driver. */
export async function startSearch(
  context: LaunchContext & Session,
  defined: DefinedSearch,
  placement: Placement,
): Promise<SearchSession> {
  const { workspace, launcher } = context;
  const { plans, varied, spec } = defined;
  const snapshot = await snapshotFor(context, plans, false);
  try {
    const drafts = draftRuns(workspace, launcher, { plans, varied, snapshot, runDir: placement.runDir });
    const { skipPreflight, queue } = placement;
    await launcher.preflight(drafts, { skipPreflight, queue, code: codeOption(snapshot), detach: true });
    const [{ run, plan }] = drafts as [Launch];
    const id = run.record.sweep?.id as string;
    const { job, ...handle } = launcher.handle(plan.recipe, run.id);
    const record: SearchRecord = {
      format: SEARCH_FORMAT,
      ...spec,
      template: { ...run.record, id, sweep: null, launcher: handle, audience: undefined },
      max_parallel: placement.maxParallel ?? usualParallelism(launcher, defined),
      holds_trials: placement.runDir !== undefined,
      is_private: Boolean(snapshot.hasPrivateRecipe || hasPrivateSettings(workspace)),
    };
    const listed = join(searchesDir(workspace), id);
    const search = new SearchFolder(record.holds_trials ? dirname(run.dir) : listed);
    makeRunsDir(workspace);
    makeFolder(dirname(listed));
    fillFolder(search, record, plan, snapshot);
    if (record.holds_trials) symlinkSync(search.dir, listed);
    noteLaunch(workspace, id);
    const session = { ...context, search };
    await startDriver(session, placement).catch(async (error) => {
      if (isRecipeError(error)) await removeUnstarted(session);
      throw error;
    });
    return session;
  } finally {
    snapshot.discard?.();
  }
}

/** A sampler learns most from one trial at a time. A grid has nothing to learn, and leaves the pace to a scheduler. */
function usualParallelism(launcher: Launcher, { spec, plans, jobs }: DefinedSearch): number {
  if (jobs !== undefined) return launcher.needsConnection ? jobs : 1;
  return spec.grid && !launcher.ordersLaunches ? (hydraParallelism(plans) ?? plans.length) : 1;
}

function fillFolder(search: SearchFolder, record: SearchRecord, plan: Plan, snapshot: Snapshot): void {
  makeFolder(search.dir);
  if (record.is_private) makePrivate(search.dir);
  placeSnapshot(snapshot.file, search.path("code"));
  writeFileSync(search.path("sample"), planText(plan));
  const recipe = recipeOf(plan);
  const bundle = recipe && sourceOf(recipe)?.bundle;
  if (bundle) {
    const code = readFileSync(bundle);
    writeFileSync(search.path("bundle"), code);
    trustCode(code);
  }
  const { cluster } = record.template.launcher;
  if (cluster) trustCode(JSON.stringify(cluster));
  // Last, since this is what makes the folder a search's.
  writeRecord(search.path("record"), record, { durable: true });
}

/** If the cluster cannot be asked, the search may have started there, and so it is kept. */
async function removeUnstarted(session: SearchSession): Promise<void> {
  const { search, launcher, workspace } = session;
  const view = await callDriver(session, "look").catch(() => undefined);
  if (!view || view.state === "running" || view.progress.trials.length > 0) return;
  if (launcher.callDriver) await callDriver(session, "remove");
  unlist(workspace, search, search.id);
}

/** Gives the search a new driver, which takes over whatever trials are still going. */
export async function resumeSearch(
  session: SearchSession,
  choices: DriverChoices & { trials?: number },
): Promise<void> {
  const { search } = session;
  const { grid, max_parallel } = search.record;
  const { trials = search.record.trials, maxParallel = max_parallel } = choices;
  const begun = (await lookAtSearch(session)).progress.trials.length;
  if (trials < begun) {
    throw new UsageError(
      `--trials is the total, and ${search.id} has ${counted(begun, "trial")} already. Give a higher number.`,
    );
  }
  if (grid && trials > grid.length) {
    throw new UsageError(
      `${search.id} is a grid of ${counted(grid.length, "point")}, so it cannot have more trials. Leave out --trials, or start a new search.`,
    );
  }
  search.update({ trials, max_parallel: maxParallel });
  forgetWhatWasHeard(search);
  await startDriver(session, choices).finally(() => forgetWhatWasHeard(search));
}

async function startDriver(
  session: SearchSession,
  { detach, skipPreflight, queue, force, failed }: DriverChoices,
): Promise<void> {
  const { search, launcher, workspace, dialog } = session;
  warnOfUnsetSecrets(workspace, dialog);
  const usual = newAudience(workspace);
  const audience = usual && { ...usual, in_search: true };
  // The secrets of this audience go with the driver, as they would with a run.
  const [run, plan] = [new RunFolder(search.dir, { ...search.record.template, audience }), search.samplePlan()];
  const request: DriverRequest = {
    ...{ queue, force, audience },
    // As in any other sweep, a grid is resumed to get every point.
    retry_failed: failed || search.record.grid !== undefined,
    skip_preflight: skipPreflight,
    respect_others: workspace.settings.queue.respect_others,
  };
  if (launcher.callDriver) {
    const names = (["record", "sample", "bundle"] as const).filter((file) => existsSync(search.path(file)));
    const files = names.map((file) => [searchFiles[file], readFileSync(search.path(file))] as const);
    return void (await callDriver(session, "start", request, { files, launch: { run, plan, attempt: 0 } }));
  }
  // The project may have been moved since the launch.
  if (!existsSync(run.record.project))
    search.update({ template: { ...search.record.template, project: workspace.dir } });
  const { program: python } = await requirePython(pythonNeeds(plan, search.record.template.project), dialog);
  const foreground = detach ? undefined : thisProcess();
  await callDriver(session, "start", { ...request, python, foreground, runs_dir: workspace.runsDir });
}
