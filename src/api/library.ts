import type { Plan } from "../../schemas/plan.ts";
import { states } from "../../schemas/run.ts";
import { silentDialog } from "../base/dialog.ts";
import { UsageError } from "../base/errors.ts";
import { offer } from "../base/suggest.ts";
import { callbacksOf, compileSweep, recipeOf } from "../compile/compile.ts";
import { acceptPlan } from "../compile/plan-sources.ts";
import { findProject } from "../project/project.ts";
import { openWorkspace } from "../project/settings.ts";
import type { Recipe } from "../recipe/types.ts";
import { type CallbackAccess, customCallbackNames } from "../runs/judging/callback-code.ts";
import { callbackCodeOf } from "../runs/launch.ts";
import { findRuns } from "../runs/store/find.ts";
import { launchAndHold, publicStatus, runHandle, sweepHandle } from "./handles.ts";
import { listAndRefresh } from "./list.ts";
import type { Session } from "./session.ts";
import type { LaunchSettings, ListedRun, ListSettings, OpenSettings, Run, Sweep, SweepSettings } from "./types.ts";

// The functions behind those of src/index.ts, which passes itself as `library`.

type Library = CallbackAccess["library"];

export async function launch(plan: Plan, settings: LaunchSettings, library: Library): Promise<Run> {
  acceptPlan(plan);
  const recipe = recipeOf(plan);
  const session = await openSession(settings.cwd, { library, live: recipe && callbacksOf(recipe, plan.overrides) });
  return runHandle(await launchAndHold(session, { plans: [plan] }, settings));
}

export async function launchSweep(
  recipe: Recipe,
  overrides: readonly string[],
  settings: SweepSettings,
  library: Library,
): Promise<Sweep> {
  const { plans, varied } = compileSweep(recipe, overrides, { zip: settings.zip, environment: process.env });
  const live = [...new Set(plans.flatMap((plan) => callbacksOf(recipe, plan.overrides)))];
  // Callbacks are looked up by name. If points differ in what a name means, each loads its own from its run folder.
  const isAmbiguous = new Set(live.map(({ name }) => name)).size < live.length;
  if (isAmbiguous && plans.some((plan) => customCallbackNames(plan).length > 0) && !callbackCodeOf(plans)) {
    throw new UsageError(
      "The points of this sweep use different callbacks that have the same name. Give each its own name, or load the recipe from its file with loadRecipe.",
    );
  }
  const session = await openSession(settings.cwd, { library, live: isAmbiguous ? undefined : live });
  return sweepHandle(await launchAndHold(session, { plans, varied }, settings));
}

export async function openRun(name: string, { cwd, trust }: OpenSettings, library: Library): Promise<Run> {
  const session = await openSession(cwd, { library, trust });
  const found = findRuns(session.workspace, name);
  if (found.runs.length === 1) return runHandle({ session, found });
  throw new UsageError(
    `${found.sweep} is a sweep. Open one of its runs, such as ${found.runs[0]?.id}, or use openSweep.`,
  );
}

export async function openSweep(name: string, { cwd, trust }: OpenSettings, library: Library): Promise<Sweep> {
  const session = await openSession(cwd, { library, trust });
  const found = findRuns(session.workspace, name);
  if (found.sweep !== undefined) return sweepHandle({ session, found });
  throw new UsageError(`${found.runs[0]?.id} is a single run. Open it with openRun.`);
}

export async function listRuns(
  { cwd, trust, refresh = false, ...filters }: ListSettings,
  library: Library,
): Promise<ListedRun[]> {
  const wrong = filters.state?.find((state) => !states.includes(state));
  if (wrong !== undefined) throw new UsageError(`There is no state ${wrong}. ${offer(wrong, states)}`);
  const listed = await listAndRefresh(await openSession(cwd, { library, trust }), filters, refresh);
  return listed.toReversed().map(({ run: { dir, record }, status, asOf }) => {
    const { recipe, created, sweep, launcher } = record;
    return { ...publicStatus(status), dir, recipe, place: launcher.place, created, sweep, ...(asOf && { asOf }) };
  });
}

async function openSession(cwd: string | undefined, access: CallbackAccess): Promise<Session> {
  return { workspace: await openWorkspace(findProject(cwd)), dialog: silentDialog, access };
}
