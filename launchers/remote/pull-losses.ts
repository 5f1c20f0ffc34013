import { constants, copyFileSync, existsSync, lstatSync, renameSync } from "node:fs";
import { dirname, posix } from "node:path";
import { readRange } from "../../src/base/local-host.ts";
import { makeFolder } from "../../src/base/make-folder.ts";
import { unlessMissing } from "../../src/base/missing.ts";
import { latestReports, type Report } from "../../src/runs/resume/reported.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import type { Download } from "./download.ts";
import { rootOf } from "./pull-checkpoint.ts";
import type { PulledFiles } from "./pulled-files.ts";
import type { RemoteFile } from "./remote-files.ts";

/** Holds a numbered folder for each pull that has set files aside. */
export const REPLACED = ".replaced";
const BLOCK_BYTES = 1 << 20;

/** A downloaded checkpoint or single file. It is kept, set aside or replaced as a whole. */
export interface Delivery {
  /** Its place in the local folder. */
  root: string;
  files: RemoteFile[];
  /** The step at which the program reported it, or else the step that the run has reached. */
  step: number | undefined;
  isReported: boolean;
  /** How its files differ from those that the program reported. */
  defect: string | undefined;
}

/** Sorts the files that have come into deliveries. `listed` is all that the cluster has, by source. */
export function deliveriesOf(
  { run, dir }: { run: RunFolder; dir: string },
  files: readonly RemoteFile[],
  listed: ReadonlyMap<string, RemoteFile>,
  checkpointOf: (path: string) => string | undefined,
): Delivery[] {
  const reports = new Map(latestReports(run).map((report) => [rootOf(dir, report.path).source, report]));
  const reached = run.storedStatus()?.step;
  const deliveries = new Map<string, Delivery>();
  for (const file of files) {
    let { source, path } = file;
    while (!reports.has(source) && path.includes("/")) [source, path] = [posix.dirname(source), posix.dirname(path)];
    const report = reports.get(source);
    const root = report ? path : (checkpointOf(file.path) ?? file.path);
    const delivery = deliveries.get(root) ?? {
      root,
      files: [],
      step: report?.step ?? reached,
      isReported: report !== undefined,
      defect: report && defectOf(report, source, listed, (name) => existsSync(run.path(root, name))),
    };
    delivery.files.push(file);
    deliveries.set(root, delivery);
  }
  return [...deliveries.values()];
}

function defectOf(
  report: Report,
  source: string,
  listed: ReadonlyMap<string, RemoteFile>,
  isHere: (name: string) => boolean,
): string | undefined {
  for (const [name, reported] of Object.entries(report.files)) {
    const size = (listed.get(source) ?? listed.get(`${source}/${name}`))?.version.size;
    // A symbolic link is not listed either, so only a file that was pulled before is known to be gone.
    if (size === undefined && isHere(name)) return `${name} is gone`;
    if (size !== undefined && size !== reported) return `${name} has ${size} bytes, but ${reported} were reported`;
  }
  return undefined;
}

/** Why the local copy may be better than this delivery, if it may. `dropped` are its files that the cluster now lacks. */
export function reasonToSetAside(
  run: RunFolder,
  { files, step, isReported }: Delivery,
  dropped: readonly string[],
  { download, pulled }: { download: Download; pulled: PulledFiles },
): string | undefined {
  const steps = files.flatMap(({ path }) => pulled.stepOf(path) ?? []);
  const before = steps.length > 0 ? steps.reduce((a, b) => Math.max(a, b)) : Number.NaN;
  const now = step ?? Number.NaN;
  if (isReported && now > before) return undefined;
  for (const { path } of files) {
    const [here, draft] = [unlessMissing(() => lstatSync(run.path(path))), download.draft(path)];
    if (!here?.isFile() || !draft) continue;
    let reason: string | undefined;
    if (isReported && now === before) reason = `it has changed since it was reported at step ${now}`;
    if (draft.size < here.size) reason = `${posix.basename(path)} has shrunk from ${here.size} to ${draft.size} bytes`;
    if (now < before) reason = `it was pulled at step ${before}, and is now of step ${now}`;
    if (reason && !startsWith(draft.file, run.path(path))) return reason;
  }
  return dropped.length > 0 ? `${posix.basename(dropped[0] ?? "")} is gone` : undefined;
}

/** Nothing is lost by a file that has only grown, or that was put back on the cluster from here. */
function startsWith(file: string, start: string): boolean {
  for (let offset = 0; ; offset += BLOCK_BYTES) {
    const block = readRange({ path: start, offset, length: BLOCK_BYTES });
    if (!block?.length) return true;
    if (!readRange({ path: file, offset, length: block.length })?.equals(block)) return false;
  }
}

/** A folder for this pull's old copies that does not exist yet, relative to the run folder. */
export function freeShelf(run: RunFolder): string {
  let number = 1;
  while (existsSync(run.path(REPLACED, String(number)))) number++;
  return `${REPLACED}/${number}`;
}

/**
 * Moves a local file to the folder of old copies. If it `stays`, it is copied, so that both checkpoints are complete.
 */
export function setAside(run: RunFolder, shelf: string, path: string, stays: boolean): void {
  const target = run.path(shelf, path);
  // The files may come from private folders.
  makeFolder(run.path(REPLACED), 0o700);
  makeFolder(dirname(target));
  if (stays) copyFileSync(run.path(path), target, constants.COPYFILE_FICLONE);
  else renameSync(run.path(path), target);
}
