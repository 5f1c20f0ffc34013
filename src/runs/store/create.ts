import { randomBytes } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  realpathSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Audience } from "../../../schemas/audience.ts";
import type { MonitoredMetric } from "../../../schemas/events.ts";
import type { Plan } from "../../../schemas/plan.ts";
import { RUN_FORMAT } from "../../../schemas/run.ts";
import { buildAtomically, checkWritable } from "../../base/atomic-folder.ts";
import { codeOf, UsageError } from "../../base/errors.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { unlessMissing } from "../../base/missing.ts";
import { makePrivate } from "../../base/privacy.ts";
import { replaceFile } from "../../base/replace-file.ts";
import { syncFolders, syncPath } from "../../base/sync-to-disk.ts";
import { configYaml, planText } from "../../plan/plan-file.ts";
import { hasPrivateSettings, type Workspace } from "../../project/settings.ts";
import { trustCode } from "../../project/trust.ts";
import { newAudience } from "../audience.ts";
import { checkArchive } from "../code/archive.ts";
import type { Snapshot } from "../code/snapshot.ts";
import { linkOrCopy, placeSnapshot, storeSnapshot } from "../code/store.ts";
import { CALLBACKS_FILE } from "../judging/callback-code.ts";
import type { Launch, Launcher } from "../launcher.ts";
import { externalRunLinksDir, noteLaunch } from "./find.ts";
import { RunFolder, writeAttempt } from "./folder.ts";
import { idTime } from "./launch-order.ts";
import { BACKUP_FILE } from "./record-names.ts";
import { recordText } from "./records.ts";

export interface NewRuns {
  plans: readonly Plan[];
  /** For a sweep: each point's own overrides. */
  varied?: readonly string[][];
  /** The run's folder, or for a sweep the folder of its points. */
  runDir?: string;
  /** For a sweep: the metric by which its points are compared. */
  rankBy?: MonitoredMetric;
  /** For one more point of a sweep that has begun: the sweep's id, and the point's place in it. */
  joins?: { id: string; index: number };
  /** The runs' notification rules and trackers. If unset, they are taken from the settings. */
  audience?: Audience;
  snapshot: Snapshot;
  /** The recipe's bundle, where it has custom callbacks. */
  callbackCode?: Buffer;
}

/** Names the folders of new runs, and makes nothing. */
export function draftRuns(workspace: Workspace, launcher: Launcher, request: NewRuns): Launch[] {
  const { plans, varied, snapshot, rankBy, joins, audience = newAudience(workspace) } = request;
  const given = request.runDir === undefined ? undefined : resolve(request.runDir);
  const runDir = given && (unlessMissing(() => realpathSync(given)) ?? given);
  if (runDir && unlessMissing(() => statSync(runDir))?.isFile()) {
    throw new UsageError(`${runDir} is a file. Choose a new or empty folder for --run-dir.`);
  }
  if (runDir && !joins && unlessMissing(() => readdirSync(runDir))?.length) throw taken(runDir);
  // Only a new snapshot lists its files. A recorded one may have been damaged since it was taken.
  if (!snapshot.files) checkArchive({ ...snapshot.record, file: snapshot.file });
  const { shared } = workspace.settings.code;

  const now = new Date();
  const id = joins?.id ?? newId(now);
  return plans.map((plan, index) => {
    const pointId = `${id}-${String(index).padStart(String(plans.length - 1).length, "0")}`;
    const runId = joins ? joinedId(joins) : varied ? pointId : id;
    const dir = runDir ? join(runDir, varied ? runId : "") : usualRunDir(workspace, plan.recipe, runId);
    const run = new RunFolder(dir, {
      format: RUN_FORMAT,
      id: runId,
      recipe: plan.recipe,
      created: now.getTime() / 1000,
      sweep: varied ? { id, index: joins?.index ?? index, varied: varied[index] ?? [] } : null,
      ...(rankBy && { rank_by: rankBy }),
      launcher: launcher.handle(plan.recipe, runId),
      project: workspace.dir,
      ...(shared.length > 0 && { shared }),
      ...snapshot.record,
      ...(audience && { audience }),
    });
    return { run, attempt: 0, plan };
  });
}

/** Nobody knows how many points will follow, so the number has room for a thousand. */
export function joinedId({ id, index }: NonNullable<NewRuns["joins"]>): string {
  return `${id}-${String(index).padStart(3, "0")}`;
}

export function usualRunDir({ runsDir }: Workspace, recipe: string, id: string): string {
  return join(runsDir, folderName(recipe), id);
}

export function createRuns(
  workspace: Workspace,
  launcher: Launcher,
  drafts: readonly Launch[],
  { snapshot, callbackCode, runDir, joins }: NewRuns,
): void {
  checkWritable(runDir ?? workspace.runsDir);
  if (runDir === undefined) makeRunsDir(workspace);
  if (callbackCode) trustCode(callbackCode);
  let code = runDir === undefined ? storeSnapshot(workspace.runsDir, snapshot) : undefined;
  const isPrivate = snapshot.hasPrivateRecipe || hasPrivateSettings(workspace);

  for (const { run, plan } of drafts) {
    // The pre-flight may have taught the launcher more about where the run will be.
    run.record.launcher = launcher.handle(plan.recipe, run.id);
    const [text, yaml] = [planText(plan), configYaml(plan)];
    const record = recordText(run.record);
    const exists = existsSync(run.dir);
    const made = (exists ? fillEmptyFolder : buildAtomically)(run.dir, (dir) => {
      if (isPrivate) makePrivate(dir);
      writeFileSync(join(dir, "plan.json"), text);
      writeFileSync(join(dir, "config.yaml"), yaml);
      if (callbackCode) writeFileSync(join(dir, CALLBACKS_FILE), callbackCode);
      if (code) linkOrCopy(code, join(dir, "code.tar"));
      else placeSnapshot(snapshot.file, join(dir, "code.tar"));
      writeAttempt(join(dir, "attempts/0"), text);
      // A folder that exists can be seen while it is filled, so its records must appear whole.
      for (const name of ["run.json", BACKUP_FILE]) (exists ? replaceFile : writeFileSync)(join(dir, name), record);
    });
    if (run === drafts[0]?.run && run.record.launcher.cluster) trustCode(JSON.stringify(run.record.launcher.cluster));
    if (!made) throw taken(run.dir);
    code = run.path("code.tar");
    if (runDir !== undefined) rememberElsewhere(workspace, run);
  }
  syncFolders(drafts.map(({ run }) => run.dir));
  // The recipe's folder may be new too.
  if (runDir === undefined) syncPath(workspace.runsDir);
  if (drafts[0] && !joins) noteLaunch(workspace, drafts[0].run.id);
}

export function makeRunsDir({ runsDir }: Workspace): void {
  if (existsSync(runsDir)) return;
  buildAtomically(runsDir, (dir) => writeFileSync(join(dir, ".gitignore"), "*\n"), { durable: true });
}

/**
 * A folder that exists is not replaced, since it may be a mount point or someone's working folder.
 * Making `attempts` claims it, and it is a run only once `run.json` is there, which comes last.
 */
function fillEmptyFolder(dir: string, fill: (dir: string) => void): boolean {
  try {
    mkdirSync(join(dir, "attempts"));
  } catch (error) {
    if (codeOf(error) === "EEXIST") return false;
    throw error;
  }
  try {
    fill(dir);
    return true;
  } catch (error) {
    for (const name of ["plan.json", "config.yaml", CALLBACKS_FILE, "code.tar", "run.json", "attempts"]) {
      rmSync(join(dir, name), { recursive: true, force: true });
    }
    throw error;
  }
}

function rememberElsewhere(workspace: Workspace, run: RunFolder): void {
  const link = join(externalRunLinksDir(workspace), run.id);
  makeFolder(dirname(link));
  symlinkSync(run.dir, link);
}

function taken(dir: string): UsageError {
  return new UsageError(
    RunFolder.isAt(dir)
      ? `${dir} holds a run already. Continue it with \`recipe resume ${dir}\`, or choose another --run-dir.`
      : `${dir} is not empty. Choose a new or empty folder for --run-dir.`,
  );
}

/** The time in UTC, so that ids sort, and 24 random bits, so that launches in one instant differ. */
export function newId(now: Date): string {
  return `${idTime(now)}-${randomBytes(3).toString("hex")}`;
}

function folderName(recipe: string): string {
  return recipe.replaceAll("/", "_").replace(/^\./, "_");
}
