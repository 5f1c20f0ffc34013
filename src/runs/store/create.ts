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
import type { Plan } from "../../../schemas/plan.ts";
import { RUN_FORMAT } from "../../../schemas/run.ts";
import { buildAtomically, checkWritable } from "../../base/atomic-folder.ts";
import { codeOf, UsageError } from "../../base/errors.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { unlessMissing } from "../../base/missing.ts";
import { configYaml, planText } from "../../plan/plan-file.ts";
import type { Workspace } from "../../project/settings.ts";
import { trustCode } from "../../project/trust.ts";
import type { Snapshot } from "../code/snapshot.ts";
import { linkOrCopy, storeSnapshot } from "../code/store.ts";
import { CALLBACKS_FILE } from "../judging/callback-code.ts";
import type { Launch, Launcher } from "../launcher.ts";
import { externalRunLinksDir } from "./find.ts";
import { RunFolder, writeAttempt } from "./folder.ts";
import { writeRecord } from "./records.ts";

export interface NewRuns {
  plans: readonly Plan[];
  /** For a sweep: each point's own overrides. */
  varied?: readonly string[][];
  /** The run's folder, or for a sweep the folder of its points. */
  runDir?: string;
  snapshot: Snapshot;
  /** The recipe's bundle, where it has custom callbacks. */
  callbackCode?: Buffer;
}

/** Names the folders of new runs, and makes nothing. */
export function draftRuns(workspace: Workspace, launcher: Launcher, request: NewRuns): Launch[] {
  const { plans, varied, snapshot } = request;
  const given = request.runDir === undefined ? undefined : resolve(request.runDir);
  const runDir = given && (unlessMissing(() => realpathSync(given)) ?? given);
  if (runDir && unlessMissing(() => statSync(runDir))?.isFile()) {
    throw new UsageError(`${runDir} is a file. Choose a new or empty folder for --run-dir.`);
  }
  if (runDir && unlessMissing(() => readdirSync(runDir))?.length) throw taken(runDir);

  const now = new Date();
  const id = newId(now);
  return plans.map((plan, index) => {
    const runId = varied ? `${id}-${String(index).padStart(String(plans.length - 1).length, "0")}` : id;
    const dir = runDir ? join(runDir, varied ? runId : "") : join(workspace.runsDir, folderName(plan.recipe), runId);
    const run = new RunFolder(dir, {
      format: RUN_FORMAT,
      id: runId,
      recipe: plan.recipe,
      created: now.getTime() / 1000,
      sweep: varied ? { id, index, varied: varied[index] ?? [] } : null,
      launcher: launcher.handle(plan.recipe, runId),
      project: workspace.dir,
      ...snapshot.record,
    });
    return { run, attempt: 0, plan };
  });
}

export function createRuns(
  workspace: Workspace,
  launcher: Launcher,
  drafts: readonly Launch[],
  { snapshot, callbackCode, runDir }: NewRuns,
): void {
  checkWritable(runDir ?? workspace.runsDir);
  if (runDir === undefined && makeFolder(workspace.runsDir) !== undefined) {
    writeFileSync(join(workspace.runsDir, ".gitignore"), "*\n");
  }
  if (callbackCode) trustCode(callbackCode);
  let code = runDir === undefined ? storeSnapshot(workspace.runsDir, snapshot) : snapshot.file;

  for (const { run, plan } of drafts) {
    // The pre-flight may have taught the launcher more about where the run will be.
    run.record.launcher = launcher.handle(plan.recipe, run.id);
    const [text, yaml] = [planText(plan), configYaml(plan)];
    const made = (existsSync(run.dir) ? fillEmptyFolder : buildAtomically)(run.dir, (dir) => {
      writeFileSync(join(dir, "plan.json"), text);
      writeFileSync(join(dir, "config.yaml"), yaml);
      if (callbackCode) writeFileSync(join(dir, CALLBACKS_FILE), callbackCode);
      linkOrCopy(code, join(dir, "code.tar"));
      writeAttempt(join(dir, "attempts/0"), text);
      writeRecord(join(dir, "run.json"), run.record);
    });
    if (run === drafts[0]?.run && run.record.launcher.cluster) trustCode(JSON.stringify(run.record.launcher.cluster));
    if (!made) throw taken(run.dir);
    code = run.path("code.tar");
    if (runDir !== undefined) rememberElsewhere(workspace, run);
  }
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
    for (const name of ["plan.json", "config.yaml", CALLBACKS_FILE, "code.tar", "attempts"]) {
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
function newId(now: Date): string {
  const time = now.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
  return `${time}-${randomBytes(3).toString("hex")}`;
}

function folderName(recipe: string): string {
  return recipe.replaceAll("/", "_").replace(/^\./, "_");
}
