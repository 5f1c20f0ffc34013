import { existsSync, lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { EnvironmentError } from "../../base/errors.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { counted, some } from "../../base/wording.ts";
import type { RunFolder } from "../store/folder.ts";
import { archiveDefect } from "./archive.ts";
import { changesSince } from "./edits.ts";
import { intactCode } from "./store.ts";
import { type Unpacked, unpackCode, workDir } from "./unpack.ts";

/** The folder in which an attempt's workers start. */
export interface WorkingFolder {
  dir: string;
  /** What the user should know before the workers start. */
  notices: string[];
  /** What the user should know once they have ended, such as where they left new files. */
  remarksAfterwards(): string[];
}

/** Prepares the working folder on this machine. With `inPlace` it is the project itself, while that matches the snapshot. */
export async function openWorkingFolder(run: RunFolder, { inPlace }: { inPlace?: boolean }): Promise<WorkingFolder> {
  const { project } = run.record;
  const notices: string[] = [];
  if (inPlace) {
    const { edited, output } = changesSince(run.code(), project);
    if (edited.length === 0) {
      const notice = `These recorded files have changed since the launch: ${some(output)}. They look like a program's output, so runs still start in the project. To stop recording them, add them to .gitignore.`;
      return {
        dir: project,
        notices: output.length > 0 ? oncePerLaunch(run, notice) : [],
        remarksAfterwards: () => [],
      };
    }
    const notice = `The project has been edited since the launch (${some(edited)}), so runs that start now use the recorded snapshot, each in a copy under its own work/ folder.`;
    notices.push(...oncePerLaunch(run, notice));
  }
  // Whatever the project has and the snapshot lacks is linked into the copy, so a shared folder only has to exist.
  for (const folder of existsSync(project) ? sharedFolders(run) : []) {
    if (!lstatSync(join(project, folder), { throwIfNoEntry: false })) makeFolder(join(project, folder));
  }
  return describeCopy(workDir(run), unpackCode(intactCode(run), workDir(run), project), notices);
}

/** Prepares the run's own copy of its code inside a cluster's job, where there is no project to link to. */
export async function openWorkingCopy(run: RunFolder, archive: string): Promise<WorkingFolder> {
  const [code, dir] = [{ ...run.code(), file: archive }, workDir(run)];
  const defect = archiveDefect(code);
  if (!defect) return describeCopy(dir, unpackCode(code, dir), []);
  const trouble = `The code snapshot on the cluster, ${archive}, is ${defect}. A purge of scratch space may be the cause.`;
  if (!existsSync(dir)) throw new EnvironmentError(`${trouble} \`recipe resume ${run.id}\` sends it again.`);
  // A job that was requeued has nobody to send it again, and its copy is probably whole.
  const warning = `${trouble} The run used its existing copy, ${dir}, which could not be checked.`;
  return { dir, notices: [warning], remarksAfterwards: () => [warning] };
}

/** The folders of `code.shared`, as they were set when the run's code was recorded. */
export function sharedFolders({ record }: RunFolder): string[] {
  return (record.later_code ?? record).shared ?? [];
}

function describeCopy(dir: string, { recorded, restored, edited }: Unpacked, notices: string[]): WorkingFolder {
  const repairs = restored.length > 0 ? [`Restored from the snapshot what ${dir} had lost: ${some(restored)}.`] : [];
  const warning = `These files in ${dir} differ from the recorded code: ${some(edited)}. Delete them to have them restored.`;
  const warnings = edited.length > 0 ? [warning] : [];
  return {
    dir,
    notices: [...notices, ...repairs, ...warnings],
    remarksAfterwards: () => [...warnings, ...describeNewFiles(dir, new Set(recorded))],
  };
}

function describeNewFiles(dir: string, recorded: ReadonlySet<string>): string[] {
  const filesIn = (folder: string): string[] =>
    (unlessDiskFails(() => readdirSync(join(dir, folder), { withFileTypes: true })) ?? []).flatMap((entry) => {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) return entry.name === "__pycache__" ? [] : filesIn(path);
      return entry.isFile() && !recorded.has(path) ? [path] : [];
    });
  const files = filesIn("").sort();
  if (files.length === 0) return [];
  return [
    `The run left ${counted(files.length, "new file")} in its working copy, ${dir}: ${some(files)}. To have all runs write to one folder, add that folder to code.shared in recipe.yaml.`,
  ];
}

const announced = new Set<string>();

/** A sweep's points all meet the same change, and one notice is enough. */
function oncePerLaunch({ record }: RunFolder, notice: string): string[] {
  const key = `${record.sweep?.id ?? record.id} ${notice}`;
  if (announced.has(key)) return [];
  announced.add(key);
  return [notice];
}
