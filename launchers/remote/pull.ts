import { readdirSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import picomatch from "picomatch";
import { ownerSchema } from "../../schemas/run.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { unlessDiskFails } from "../../src/base/disk-failure.ts";
import { EnvironmentError, RecipeError, UsageError } from "../../src/base/errors.ts";
import type { Host } from "../../src/base/host.ts";
import { makeFolder } from "../../src/base/make-folder.ts";
import { isAlive, thisProcess } from "../../src/base/process-identity.ts";
import { formatBytes } from "../../src/base/units.ts";
import { counted, some } from "../../src/base/wording.ts";
import type { PulledFile, PullRequest } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { folderLoss } from "../../src/runs/store/purged.ts";
import { isRunRecord } from "../../src/runs/store/record-names.ts";
import { readRecord, recordText } from "../../src/runs/store/records.ts";
import { Download } from "./download.ts";
import { chooseCheckpoint } from "./pull-checkpoint.ts";
import { findDamage, trainerCheckpoints } from "./pull-damage.ts";
import { deliveriesOf, REPLACED } from "./pull-losses.ts";
import { moveIntoPlace } from "./pull-placing.ts";
import { PulledFiles } from "./pulled-files.ts";
import { type Listing, listRemote, type RemoteFile } from "./remote-files.ts";
import type { RemoteHost } from "./ssh/host.ts";

const BY_DEFAULT = /^(?!checkpoints\/|work\/|attempts\/\d+\/damaged\/)/;
/** Holds the files that are being downloaded. An interrupted pull leaves them there for the next one. */
const DRAFTS = ".pull";
/** The folder of a checkpoint in NeMo's layout. */
const NEMO_CHECKPOINT = /^checkpoints\/[^/]+(?=\/weights\/)/;

/** Copies files of a run into its local folder. Returns all that were asked for, except those that a warning names as left out. */
export async function pull(
  { host, dir }: { host: Host | RemoteHost; dir: string },
  run: RunFolder,
  request: PullRequest,
  dialog: Dialog,
): Promise<PulledFile[]> {
  if (!("connection" in host)) throw new UsageError(`${run.id} ran on this machine. Its files are in ${dir}.`);
  const { connection } = host;
  const requireFolder = async (): Promise<void> => {
    const loss = await folderLoss({ host, dir }, run);
    if (loss) throw new UsageError(`${loss} Whatever was pulled before is in ${run.dir}.`);
  };
  const chosen =
    request.checkpoint &&
    (await chooseCheckpoint(host, dir, run, request.checkpoint, dialog).catch(async (error) => {
      if (error instanceof UsageError) await requireFolder();
      throw error;
    }));
  const roots = [
    ...(chosen && request.globs.length === 0 ? [] : [{ source: dir, path: "" }]),
    ...(chosen ? [chosen] : []),
  ];
  const list = async (): Promise<Listing> => {
    const { files, ...rest } = await listRemote(connection, roots);
    return { files: [...new Map(files.filter(mayBePulled).map((file) => [file.path, file])).values()], ...rest };
  };
  const listing = await list();
  if (listing.files.length === 0) await requireFolder();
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
  const misnamed = listing.misnamed.filter((path) => isWanted({ path }));
  if (misnamed.length > 0) {
    dialog.notice(
      `warning: These files were left on ${connection.name}, because their names are not UTF-8: ${some(misnamed, 10)}. Rename them there and pull again.`,
    );
  }
  return withDrafts(run, async (drafts) => {
    const pulled = new PulledFiles(run);
    const missing = files.filter((file) => !pulled.isCurrent(file));
    const result = (placed: ReadonlySet<string>, asked = new Set(missing)): PulledFile[] =>
      files
        .filter((file) => placed.has(file.path) || !asked.has(file))
        .map(({ path, version }) => ({ path, size: version.size, brought: placed.has(path) }));
    if (missing.length === 0) return result(new Set());
    const checkpoints = await trainerCheckpoints({ host, dir }, run, missing);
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
    const damage = await findDamage(checkpoints, download);
    const damaged = new Set(missing.filter(({ path }) => [...damage.keys()].some((folder) => liesIn(folder, path))));
    for (const { path } of damaged) download.discard(path);
    const sound = missing.filter((file) => !damaged.has(file));
    const listed = new Map(after.map((file) => [file.source, file]));
    const dropped = pulled.paths().filter((path) => !versions.has(path) && checkpointOf(path));
    const placed = await moveIntoPlace(run, deliveriesOf({ run, dir }, sound, listed, checkpointOf), {
      ...{ download, pulled, folders: listing.folders, dialog },
      droppedFrom: (root) => dropped.filter((path) => checkpointOf(path) === root && pulled.isUntouched(path)),
    });
    if (damage.size > 0) throw damageError(damage, run, connection.name, placed.size);
    return result(placed);
  });
}

/** Its exit code is that of a `recipe verify` that fails. */
function damageError(
  damage: ReadonlyMap<string, string>,
  run: RunFolder,
  cluster: string,
  others: number,
): RecipeError {
  const lines = [...damage].map(([folder, problem]) => `\n  ${folder}: ${problem}`).join("");
  const rest = others > 0 ? ` The pull brought ${counted(others, "other file")}.` : "";
  return new RecipeError(
    `These checkpoints on ${cluster} are damaged, so they were not pulled:${lines}\n` +
      `Any copies of them on this machine are as they were.${rest} To check the run's other checkpoints: recipe verify ${run.id}`,
    1,
  );
}

const liesIn = (root: string, path: string): boolean => `${path}/`.startsWith(`${root}/`);

/** The local records are never replaced, not even on a disk that ignores case. */
function mayBePulled({ path }: RemoteFile): boolean {
  const lower = path.toLowerCase();
  return !isRunRecord(lower) && !liesIn(REPLACED, lower) && !/^\.pull(\/|ed\.json$|$)/i.test(path);
}

function matcherFor(glob: string, { files, misnamed }: Listing, place: string): (path: string) => boolean {
  const pattern = glob.replace(/^\.\/|\/+$/g, "");
  const matches = picomatch([pattern, `${pattern}/**`], { dot: true });
  // What a program writes beside its code is found by the path that the program used.
  const wanted = (path: string) => matches(path) || matches(path.replace(/^work\/\w+\//, ""));
  if (files.some(({ path }) => wanted(path)) || misnamed.some(wanted)) return wanted;
  throw new UsageError(`Nothing in ${place} matches ${glob}.`);
}

/** Lets one process at a time use the run's drafts. Each records its own id, and then looks for any other. */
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
