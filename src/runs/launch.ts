import { existsSync, readFileSync } from "node:fs";
import { relative } from "node:path";
import type { Plan } from "../../schemas/plan.ts";
import type { Dialog } from "../base/dialog.ts";
import { UsageError } from "../base/errors.ts";
import { recipeOf } from "../compile/compile.ts";
import type { Workspace } from "../project/settings.ts";
import { sourceOf } from "../recipe/load/load.ts";
import { type RecipeFiles, type Snapshot, takeSnapshot } from "./code/snapshot.ts";
import { customCallbackNames } from "./judging/callback-code.ts";
import type { Launch, Launcher, LaunchOptions } from "./launcher.ts";
import { createRuns, draftRuns, type NewRuns } from "./store/create.ts";
import type { RunFolder } from "./store/folder.ts";
import { recordParents } from "./upstream.ts";

export interface LaunchContext {
  workspace: Workspace;
  launcher: Launcher;
  dialog: Dialog;
}

export interface LaunchRequest extends Omit<LaunchOptions, "inPlace" | "code">, Omit<NewRuns, "snapshot"> {
  /** Recorded code to launch from, in place of a new snapshot. */
  snapshot?: Snapshot;
  /** Every run that must succeed first, for the record. `after` holds those of them that have not ended yet. */
  parents?: readonly RunFolder[];
  /** The parents that `${stage:NAME...}` stands for, where a pipeline's stage is launched by itself. */
  stages?: ReadonlyMap<string, RunFolder>;
  /** Called with the runs before their jobs start, so that a caller can remove them if that is cut short. */
  onCreated?(runs: readonly RunFolder[]): void;
}

/** Whether workers start in the project itself. Recorded code, and a run that outlives this process, need a copy. */
export function runsInPlace(
  launcher: Launcher,
  { detach, currentCode }: { detach?: boolean; currentCode: boolean },
): boolean {
  return currentCode && !detach && launcher.canRunInPlace;
}

/** What a launch would carry out. Nothing is made. */
export function describeLaunch(context: LaunchContext, request: LaunchRequest): Promise<string> {
  return withDrafts(context, request, (drafts, _, options) => context.launcher.describe(drafts, options));
}

/** Checks, makes the run folders, and starts the jobs. */
export function launchRuns(context: LaunchContext, request: LaunchRequest): Promise<RunFolder[]> {
  const { workspace, launcher } = context;
  return withDrafts(context, request, async (drafts, runs, options) => {
    await launcher.preflight(drafts, options);
    createRuns(workspace, launcher, drafts, runs);
    const made = drafts.map(({ run }) => run);
    request.onCreated?.(made);
    await launcher.start(drafts, options);
    return made;
  });
}

/** A snapshot of the project as it is now, with the files of the recipes that these plans were compiled from. */
export function snapshotFor(
  { workspace, dialog, launcher }: LaunchContext,
  plans: readonly Plan[],
  inPlace: boolean,
): Promise<Snapshot> {
  return takeSnapshot(workspace, {
    recipe: recipeFiles(workspace, plans),
    plans,
    inPlace,
    dialog,
    remote: launcher.needsConnection,
  });
}

/** A snapshot, as a launcher is told of it. */
export function codeOption({ record, file, files }: Snapshot): LaunchOptions["code"] {
  return { hash: record.code_hash, archive: file, files };
}

/** The bundle that holds the custom callbacks of these plans, if they have any. */
export function callbackCodeOf(plans: readonly Plan[]): Buffer | undefined {
  const plan = plans.find((candidate) => customCallbackNames(candidate).length > 0);
  const recipe = plan && recipeOf(plan);
  const bundle = recipe && sourceOf(recipe)?.bundle;
  return bundle && existsSync(bundle) ? readFileSync(bundle) : undefined;
}

export function checkHasTask(plan: Plan): void {
  if (plan.task) return;
  throw new UsageError(
    `${plan.recipe} is a config with nothing to run. Give it a task in a recipe file: hydraRecipe({ config, script }).`,
  );
}

async function withDrafts<T>(
  context: LaunchContext,
  request: LaunchRequest,
  use: (drafts: Launch[], runs: NewRuns, options: LaunchOptions) => Promise<T>,
): Promise<T> {
  const { plans, maxParallel, sharedBy, detach, skipPreflight, queue, after, parents = [] } = request;
  const inPlace = runsInPlace(context.launcher, { detach, currentCode: !request.snapshot });
  const plan = plans[0] as Plan;
  checkHasTask(plan);
  const callbackCode = request.callbackCode ?? callbackCodeOf(plans);
  const custom = customCallbackNames(plan);
  if (custom.length > 0 && !callbackCode && !(inPlace && recipeOf(plan))) {
    throw new UsageError(
      `The code of the callback ${custom.join(", ")} is not available to this launch. Launch from the recipe's file.`,
    );
  }
  const snapshot = request.snapshot ?? (await snapshotFor(context, plans, inPlace));
  try {
    const runs = { ...request, snapshot, callbackCode };
    const code = codeOption(snapshot);
    const drafts = draftRuns(context.workspace, context.launcher, runs);
    for (const draft of drafts) recordParents(draft, parents, request.stages);
    return await use(drafts, runs, { maxParallel, sharedBy, detach, skipPreflight, queue, inPlace, after, code });
  } finally {
    snapshot.discard?.();
  }
}

function recipeFiles({ dir }: Workspace, plans: readonly Plan[]): RecipeFiles | undefined {
  const sources = [...new Set(plans.map(recipeOf))].flatMap((recipe) => (recipe && sourceOf(recipe)) ?? []);
  const [source] = sources;
  const inputs = sources.flatMap((each) => each.inputs);
  return source && { ...source, inputs, name: source.shipped ? source.name : relative(dir, source.file) };
}
