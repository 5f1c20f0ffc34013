import { chmodSync, readdirSync, renameSync, rmdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import picomatch from "picomatch";
import { ownerSchema } from "../../schemas/run.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { unlessDiskFails } from "../../src/base/disk-failure.ts";
import { EnvironmentError, UsageError } from "../../src/base/errors.ts";
import type { FileEntry, Host } from "../../src/base/host.ts";
import { makeFolder } from "../../src/base/make-folder.ts";
import { isAlive, thisProcess } from "../../src/base/process-identity.ts";
import { formatBytes } from "../../src/base/units.ts";
import { some } from "../../src/base/wording.ts";
import { foldersAbove } from "../../src/runs/code/archive.ts";
import type { PullRequest } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { isRunRecord } from "../../src/runs/store/record-names.ts";
import { readRecord, recordText } from "../../src/runs/store/records.ts";
import { Download } from "./download.ts";
import { chooseCheckpoint } from "./pull-checkpoint.ts";
import { PulledFiles } from "./pulled-files.ts";
import { type Listing, listRemote, type RemoteFile } from "./remote-files.ts";
import type { RemoteHost } from "./ssh/host.ts";

const BY_DEFAULT = /^(?!checkpoints\/|work\/|attempts\/\d+\/damaged\/)/;
/** Holds the files that are on their way, also from one pull to the next. */
const DRAFTS = ".pull";
/** The folder of a checkpoint in NeMo's layout. */
const NEMO_CHECKPOINT = /^checkpoints\/[^/]+(?=\/weights\/)/;

/** Copies files of a run into its local folder. Returns all that were asked for, except those that have been changed here. */
export async function pull(
  { host, dir }: { host: Host | RemoteHost; dir: string },
  run: RunFolder,
  request: PullRequest,
  dialog: Dialog,
): Promise<FileEntry[]> {
  if (!("connection" in host)) throw new UsageError(`${run.id} ran on this machine. Its files are in ${dir}.`);
  const { connection } = host;
  const chosen = request.checkpoint && (await chooseCheckpoint(host, dir, run, request.checkpoint));
  const roots = [
    ...(chosen && request.globs.length === 0 ? [] : [{ source: dir, path: "" }]),
    ...(chosen ? [chosen] : []),
  ];
  const list = async (): Promise<Listing> => {
    const { files, folders } = await listRemote(connection, roots);
    return { files: [...new Map(files.filter(mayBePulled).map((file) => [file.path, file])).values()], folders };
  };
  const listing = await list();
  const matchers = request.globs.map((glob) => matcherFor(glob, listing, `${connection.name}:${dir}`));
  if (chosen) matchers.push((path) => liesIn(chosen.path, path));
  if (matchers.length === 0) matchers.push((path) => BY_DEFAULT.test(path));
  const isWanted = ({ path }: { path: string }): boolean => matchers.some((matches) => matches(path));
  const checkpointOf = (path: string) =>
    chosen && liesIn(chosen.path, path) ? chosen.path : NEMO_CHECKPOINT.exec(path)?.[0];

  const files = listing.files.filter(isWanted);
  if (chosen && !files.some(({ path }) => liesIn(chosen.path, path))) {
    throw new EnvironmentError(`${chosen.source} has just been removed on ${connection.name}. Pull again.`);
  }
  const leftOut = await withDrafts(run, async (drafts) => {
    const pulled = new PulledFiles(run);
    const missing = files.filter((file) => !pulled.isCurrent(file));
    if (missing.length === 0) return [];
    const progress = progressLine(run, missing, dialog);
    const download = new Download(connection, drafts, progress.add);
    download.discardOutdated(listing.files);
    progress.startAt(missing.reduce((sum, file) => sum + download.received(file), 0));
    const after = await download
      .fetch(missing, async () => (await list()).files)
      .finally(() => dialog.progress(undefined));

    // The files of a checkpoint are of use only together, so they must all be of one save.
    const versions = new Map(after.map(({ path, version }) => [path, version.id]));
    const changed = files.find(({ path, version }) => checkpointOf(path) && versions.get(path) !== version.id);
    if (changed) {
      throw new EnvironmentError(
        `${checkpointOf(changed.path)} was saved again or removed on ${connection.name} while it was being pulled. Nothing here was changed. Pull again.`,
      );
    }
    const checkpoints = new Set(missing.map(({ path }) => checkpointOf(path)));
    pulled.removeWhere(
      (path) => !versions.has(path) && checkpointOf(path) !== undefined && checkpoints.has(checkpointOf(path)),
    );
    return moveIntoPlace(run, missing, { download, pulled, folders: listing.folders, dialog });
  });
  const absent = new Set(leftOut);
  return files.filter(({ path }) => !absent.has(path)).map(({ path, version }) => ({ path, size: version.size }));
}

const liesIn = (root: string, path: string): boolean => `${path}/`.startsWith(`${root}/`);

/** The local records are never replaced, not even on a disk that ignores case. */
function mayBePulled({ path }: RemoteFile): boolean {
  return !isRunRecord(path.toLowerCase()) && !/^\.pull(\/|ed\.json$|$)/i.test(path);
}

function matcherFor(glob: string, { files }: Listing, place: string): (path: string) => boolean {
  const pattern = glob.replace(/^\.\/|\/+$/g, "");
  const matches = picomatch([pattern, `${pattern}/**`], { dot: true });
  // What a program writes beside its code is found by the path that the program used.
  const wanted = (path: string) => matches(path) || matches(path.replace(/^work\/\w+\//, ""));
  if (files.some(({ path }) => wanted(path))) return wanted;
  throw new UsageError(`Nothing in ${place} matches ${glob}.`);
}

/** Lets one process at a time use the run's drafts. Each notes itself and then looks for the others. */
async function withDrafts<T>(run: RunFolder, use: (dir: string) => Promise<T>): Promise<T> {
  const [dir, own] = [run.path(DRAFTS), `puller.${process.pid}`];
  makeFolder(dir, 0o700);
  writeFileSync(join(dir, own), recordText(thisProcess()));
  try {
    for (const name of readdirSync(dir).filter((name) => name.startsWith("puller.") && name !== own)) {
      const other = unlessDiskFails(() => readRecord(join(dir, name), ownerSchema));
      if (other && isAlive(other))
        throw new UsageError(`Process ${other.pid} is pulling ${run.id}. Wait for it to end.`);
      rmSync(join(dir, name), { force: true });
    }
    return await use(dir);
  } finally {
    rmSync(join(dir, own), { force: true });
    // It stays if it holds the drafts of a pull that has yet to be finished.
    unlessDiskFails(() => rmdirSync(dir));
  }
}

function progressLine(
  run: RunFolder,
  files: readonly RemoteFile[],
  dialog: Dialog,
): { add(count: number): void; startAt(count: number): void } {
  const total = formatBytes(files.reduce((sum, { version }) => sum + version.size, 0));
  const began = performance.now();
  let [earlier, received, shownAt] = [0, 0, Number.NEGATIVE_INFINITY];
  return {
    startAt(count) {
      [earlier, received] = [count, 0];
      if (count > 0) dialog.notice(`Continuing an earlier pull, which brought ${formatBytes(count)} of ${total}.`);
    },
    add(count) {
      received += count;
      const now = performance.now();
      if (count < 0 || now - shownAt < 100) return;
      shownAt = now;
      const speed = formatBytes(Math.round((Math.max(0, received) * 1000) / Math.max(1, now - began)));
      dialog.progress(`Pulling ${run.id}: ${formatBytes(earlier + received)} of ${total}, ${speed}/s`);
    },
  };
}

interface Arrival {
  download: Download;
  pulled: PulledFiles;
  folders: Listing["folders"];
  dialog: Dialog;
}

/** It is called only when all have come, so a cut leaves no half of a checkpoint. Returns the paths that it left out. */
function moveIntoPlace(run: RunFolder, files: readonly RemoteFile[], arrival: Arrival): string[] {
  const { download, pulled, folders, dialog } = arrival;
  const [kept, gone]: [string[], string[]] = [[], []];
  try {
    for (const { path, mode } of files) {
      const draft = download.draft(path);
      if (!draft) {
        gone.push(path);
        continue;
      }
      for (const folder of foldersAbove(path)) makeFolder(run.path(folder), (folders.get(folder) ?? 0o777) | 0o700);
      utimesSync(draft.file, new Date(), new Date(draft.version.modified * 1000));
      if (pulled.wouldLoseWork(path, draft.file)) {
        kept.push(path);
        rmSync(draft.file);
      } else {
        chmodSync(draft.file, (mode & ~process.umask()) | 0o400);
        renameSync(draft.file, run.path(path));
        pulled.note(path, draft.version);
      }
    }
  } finally {
    pulled.save();
  }
  if (gone.length > 0)
    dialog.notice(`warning: These files were removed before they could be pulled: ${some(gone, 10)}.`);
  if (kept.length > 0) {
    dialog.notice(
      `warning: These files in ${run.dir} have been changed on this machine, so they were kept: ${some(kept, 10)}. To get the cluster's versions, move them away and pull again.`,
    );
  }
  return [...kept, ...gone];
}
