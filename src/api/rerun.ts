import { existsSync } from "node:fs";
import { UsageError } from "../base/errors.ts";
import { isPrivateFolder } from "../base/privacy.ts";
import { firstCallbackCode } from "../runs/judging/callback-code.ts";
import { type Changes, changedPlans } from "../runs/resume/changed-plans.ts";
import { firstRecipe, projectOf } from "../runs/resume/recipes.ts";
import type { Found } from "../runs/store/find.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { stageParents } from "../runs/upstream.ts";
import { admitDiscovered } from "./discovered.ts";
import type { Launchable } from "./launch.ts";
import type { Session } from "./session.ts";

/** What it takes to launch these runs again: the plans and the code of their first attempts. */
export async function asFirstLaunched(session: Session, { runs, sweep, pipeline }: Found): Promise<Launchable> {
  if (pipeline) {
    throw new UsageError(
      `${pipeline.id} is a pipeline. Rerun one of its runs, or use: recipe run ${pipeline.recipe} --fresh STAGE`,
    );
  }
  const first = runs[0] as RunFolder;
  await admitDiscovered(session, runs, (run) => run.firstCode());
  const { file, ...record } = first.firstCode();
  if (!existsSync(file))
    throw new UsageError(`The run's code snapshot, ${file}, is gone. Launch the recipe with \`recipe run\`.`);
  return {
    plans: runs.map((run) => run.plan(0)),
    varied: sweep === undefined ? undefined : runs.map((run) => run.record.sweep?.varied ?? []),
    rankBy: first.record.rank_by,
    snapshot: { file, record, hasPrivateRecipe: runs.some(({ dir }) => isPrivateFolder(dir)) },
    callbackCode: firstCallbackCode(first.dir),
    stages: stageParents(first),
    defaultPlace: first.record.launcher.place,
  };
}

/** Like `asFirstLaunched`, with plans that are compiled again from that code if there is anything to change. */
export async function withChanges(session: Session, found: Found, changes: Changes): Promise<Launchable> {
  const asBefore = await asFirstLaunched(session, found);
  if (changes.overrides.length === 0 && !changes.zip) return asBefore;
  const first = found.runs[0] as RunFolder;
  const recipe = await firstRecipe(first, projectOf(first, session.workspace), session.access.library);
  const { plans, varied } = changedPlans(found, recipe, changes);
  const notices = plans.flatMap(({ derived }) => (derived.notices as string[] | undefined) ?? []);
  for (const notice of new Set(notices)) session.dialog.notice(`note: ${notice}`);
  return { ...asBefore, plans, varied };
}
