import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { unlessMissing } from "../../src/base/missing.ts";
import { isPrivateFolder } from "../../src/base/privacy.ts";
import type { Launch } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { LAUNCH_RECORDS } from "../../src/runs/store/record-names.ts";
import type { PackedFile } from "./pack.ts";
import { runPath } from "./paths.ts";

/** The records that a job needs. Anything else in the local folder may be a stale copy of what the cluster has. */
export function runFiles({ run, attempt }: Launch, submission: string): PackedFile[] {
  // An earlier attempt may never have reached the cluster, and callbacks see every attempt's plan.
  const earlier = attemptsBefore(attempt).map((folder) => `${folder}/plan.json`);
  const paths = [
    ...LAUNCH_RECORDS.run,
    ...earlier,
    ...LAUNCH_RECORDS.attempt.map((name) => `attempts/${attempt}/${name}`),
  ];
  const remote = runPath(run.record);
  const isPrivate = isPrivateFolder(run.dir);
  return [
    ...(isPrivate ? [[`${remote}/`, Buffer.alloc(0), 0o700] as const] : []),
    ...paths.filter((path) => existsSync(run.path(path))).map((path) => packRecord(run, path, isPrivate)),
    [`${remote}/attempts/${attempt}/submission`, Buffer.from(submission)],
  ];
}

/** Makes a submission's folder and files private if any of its runs is, since a job script repeats the settings. */
export function asPrivateAsRuns(launches: readonly Launch[], folder: string, files: PackedFile[]): PackedFile[] {
  if (!launches.some(({ run }) => isPrivateFolder(run.dir))) return files;
  return [[`${folder}/`, Buffer.alloc(0), 0o700], ...files.map(([path, content]) => [path, content, 0o600] as const)];
}

/** What earlier attempts wrote on the cluster and this machine has mirrored, relative to the run folder. */
export function mirroredRecords({ run, attempt }: Launch): string[] {
  return attemptsBefore(attempt).flatMap((folder) => {
    const events = unlessMissing(() => readdirSync(run.path(folder, "events"))) ?? [];
    const files = events.filter((name) => /^rank-\d+\.jsonl$/.test(name)).map((name) => `${folder}/events/${name}`);
    // An attempt without events may never have reached the cluster, and then nothing is missing there.
    return files.length > 0 ? [...files, `${folder}/exit.json`].filter((path) => existsSync(run.path(path))) : [];
  });
}

/** A file of the local run folder, under its path in the cluster's `dir`. */
export function packRecord(run: RunFolder, path: string, isPrivate = false): PackedFile {
  const mode = statSync(run.path(path)).mode & (isPrivate ? 0o600 : 0o644);
  return [`${runPath(run.record)}/${path}`, readFileSync(run.path(path)), mode];
}

function attemptsBefore(attempt: number): string[] {
  return Array.from({ length: attempt }, (_, before) => `attempts/${before}`);
}
