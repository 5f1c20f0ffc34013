import { readFileSync } from "node:fs";
import type { Plan } from "../../../schemas/plan.ts";
import { silentDialog } from "../../base/dialog.ts";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { isRecipeError } from "../../base/errors.ts";
import { some } from "../../base/wording.ts";
import { compile } from "../../compile/compile.ts";
import { describeChange } from "../../diff/describe.ts";
import { diffPlans } from "../../diff/plans.ts";
import { type Installed, installedChanges, PACKAGES_FILE, readInstalled } from "../../python/installed.ts";
import { checkArchive, linksOutOf } from "../code/archive.ts";
import { gitState } from "../code/git.ts";
import { PARTIAL_CODE } from "../code/snapshot.ts";
import { EventReader } from "../events/event-reader.ts";
import type { CallbackAccess } from "../judging/callback-code.ts";
import { type LaunchContext, snapshotFor } from "../launch.ts";
import type { RunFolder } from "../store/folder.ts";
import { currentRecipe } from "./recipes.ts";

/** How the project and its environment today differ from those that a run was launched with. */
export async function driftSince(
  run: RunFolder,
  context: LaunchContext,
  library: CallbackAccess["library"],
): Promise<string[]> {
  const [plan, then] = [run.plan(0), run.firstCode()];
  checkArchive(then);
  const now = await gitState(context.workspace.dir);
  const drift: string[] = [];

  let today: Plan | undefined;
  try {
    const recipe = await currentRecipe(run, context.workspace.dir, library);
    today = recipe && compile(recipe, plan.overrides);
    if (today) drift.push(...diffPlans(plan, today).changes.map((change) => `recipe: ${describeChange(change)}`));
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    drift.push(`recipe: it no longer compiles: ${error.message.split("\n")[0]}`);
  }

  if (now.problem) drift.push(`commit: it could not be read. ${now.problem}`);
  else if (then.commit !== now.commit) {
    drift.push(`commit: ${then.commit?.slice(0, 12) ?? "none"} then, ${now.commit?.slice(0, 12) ?? "none"} now`);
  }
  if ((then.dirty || now.dirty || now.commit === null) && (await codeDiffers(context, today ?? plan, then.code_hash))) {
    const edits = (dirty: boolean): string => (dirty ? "some" : "none");
    const counts = `uncommitted edits: ${edits(then.dirty)} then, ${edits(now.dirty)} now, and `;
    drift.push(`${now.commit === null ? "code: " : counts}the files differ from the recorded ones`);
  }

  if (then.partial) drift.push(`code: ${PARTIAL_CODE}`);
  const links = linksOutOf(then.file);
  if (links.length > 0) {
    drift.push(
      `code: the files that these symbolic links point to may have changed, because only the links were recorded: ${some(links, 10)}`,
    );
  }

  return [...drift, ...(await packageDrift(run, plan, context))];
}

async function packageDrift(run: RunFolder, plan: Plan, context: LaunchContext): Promise<string[]> {
  const [then, now] = [await recordedPackages(run, context), await context.launcher.installed(plan)];
  if (then && now) return installedChanges(then, now);
  // A package's folder may leave out the build that PyTorch itself reports, such as `+cu128`.
  const [before, after] = [recordedTorch(run), now?.packages.torch];
  const isSame = after?.includes("+") ? before === after : before?.split("+")[0] === after;
  return [
    ...(before && after && !isSame ? [`PyTorch: ${before} then, ${after} now`] : []),
    ...(then ? ["packages: they were not compared, because today's cannot be listed before the run starts"] : []),
  ];
}

/** Undefined for a run that recorded none, or whose record is on a cluster other than the one that is open. */
async function recordedPackages(run: RunFolder, { launcher }: LaunchContext): Promise<Installed | undefined> {
  const here = unlessDiskFails(() => readFileSync(run.attemptPath(0, PACKAGES_FILE), "utf8"));
  if (here !== undefined) return readInstalled(here);
  if (!launcher.needsConnection || launcher.handle(run.record.recipe, run.id).dir !== run.record.launcher.dir)
    return undefined;
  const { host, dir } = await launcher.home(run);
  const [there] = await host.read([{ path: `${dir}/attempts/0/${PACKAGES_FILE}` }]);
  return there && readInstalled(`${there}`);
}

async function codeDiffers(context: LaunchContext, plan: Plan, hash: string): Promise<boolean> {
  const snapshot = await snapshotFor({ ...context, dialog: silentDialog }, [plan], true);
  snapshot.discard?.();
  return snapshot.record.code_hash !== hash;
}

function recordedTorch(run: RunFolder): string | undefined {
  for (const event of new EventReader(run.eventsFile(0)).read()) {
    if (event.type === "train_start") return event.versions?.torch;
  }
  return undefined;
}
