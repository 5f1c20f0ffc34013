import type { RunFolder } from "../store/folder.ts";
import { unpackCode, workDir } from "./unpack.ts";

/** The folder in which an attempt's workers start. */
export interface WorkingFolder {
  dir: string;
  /** What the user should know before the workers start. */
  notices: string[];
  /** What the user should know once they have ended, such as where they left new files. */
  remarksAfterwards(): string[];
}

/** Prepares the working folder on this machine. With `inPlace` it may be the project itself. */
export async function openWorkingFolder(run: RunFolder, { inPlace }: { inPlace?: boolean }): Promise<WorkingFolder> {
  if (!inPlace) unpackCode(run.code().file, workDir(run), run.record.project);
  return { dir: inPlace ? run.record.project : workDir(run), notices: [], remarksAfterwards: () => [] };
}

/** Prepares the run's own copy of its code inside a cluster's job, where there is no project to link to. */
export async function openWorkingCopy(run: RunFolder, archive: string): Promise<WorkingFolder> {
  unpackCode(archive, workDir(run), run.path("no-project"));
  return { dir: workDir(run), notices: [], remarksAfterwards: () => [] };
}
