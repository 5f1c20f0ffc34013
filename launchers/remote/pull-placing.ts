import { chmodSync, lstatSync, renameSync, rmSync, utimesSync } from "node:fs";
import type { Dialog } from "../../src/base/dialog.ts";
import { localHost } from "../../src/base/local-host.ts";
import { makeFolder } from "../../src/base/make-folder.ts";
import { unlessMissing } from "../../src/base/missing.ts";
import { some } from "../../src/base/wording.ts";
import { foldersAbove } from "../../src/runs/code/archive.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import type { Download } from "./download.ts";
import { type Delivery, freeShelf, reasonToSetAside, setAside } from "./pull-losses.ts";
import type { PulledFiles } from "./pulled-files.ts";
import type { Listing } from "./remote-files.ts";

interface Arrival {
  download: Download;
  pulled: PulledFiles;
  folders: Listing["folders"];
  /** The pulled files of a checkpoint that its new save lacks. */
  droppedFrom(root: string): string[];
  dialog: Dialog;
}

/**
 * Moves the downloaded files into the run folder, and returns their paths. It is called only when all have arrived, so
 * that a lost connection never leaves half a checkpoint.
 */
export async function moveIntoPlace(
  run: RunFolder,
  deliveries: readonly Delivery[],
  arrival: Arrival,
): Promise<Set<string>> {
  const { download, pulled, folders, dialog } = arrival;
  const [placed, shelf] = [new Set<string>(), freeShelf(run)];
  const [changed, gone, refused, doubtful, shelved]: [string[], string[], string[], string[], string[]] = [
    [],
    [],
    [],
    [],
    [],
  ];
  try {
    for (const delivery of deliveries) {
      const { root, files, defect, step } = delivery;
      const here = await filesAt(run, root);
      if (defect) (here.length > 0 ? refused : doubtful).push(`${root} (${defect})`);
      if (defect && here.length > 0) {
        for (const { path } of files) download.discard(path);
        continue;
      }
      const drafts = files.flatMap(({ path, mode }) => {
        const draft = download.draft(path);
        if (draft) utimesSync(draft.file, new Date(), new Date(draft.version.modified * 1000));
        if (draft && !pulled.wouldLoseWork(path, draft.file)) return { path, mode, ...draft };
        (draft ? changed : gone).push(path);
        download.discard(path);
        return [];
      });
      const dropped = arrival.droppedFrom(root);
      const reason = reasonToSetAside(run, delivery, dropped, arrival);
      if (reason) {
        shelved.push(`${root} (${reason})`);
        const leaving = new Set([...dropped, ...drafts.map(({ path }) => path)]);
        for (const path of here) setAside(run, shelf, path, !leaving.has(path));
      }
      for (const path of dropped) {
        rmSync(run.path(path), { force: true });
        pulled.forget(path);
      }
      for (const { path, mode, file, version } of drafts) {
        for (const folder of foldersAbove(path)) makeFolder(run.path(folder), (folders.get(folder) ?? 0o777) | 0o700);
        chmodSync(file, (mode & ~process.umask()) | 0o400);
        renameSync(file, run.path(path));
        pulled.note(path, version, defect ? undefined : step);
        placed.add(path);
      }
    }
  } finally {
    pulled.save();
    const warn = (paths: string[], what: string, advice = ""): void => {
      if (paths.length > 0) dialog.notice(`warning: ${what}: ${some(paths, 10)}.${advice}`);
    };
    const advice = " To get the cluster's versions, move them away and pull again.";
    const unlike = "These checkpoints on the cluster are damaged or are being saved";
    warn(gone, "These files were removed before they could be pulled");
    warn(changed, `These files in ${run.dir} have been changed on this machine, so they were kept`, advice);
    warn(refused, `${unlike}, so the copies in ${run.dir} were kept`, advice);
    warn(doubtful, `${unlike}, and were pulled as they are`);
    warn(shelved, `The earlier copies of these may be the better ones, so they were moved to ${run.path(shelf)}`);
  }
  return placed;
}

/** The local files at and below a path of the run folder. */
async function filesAt(run: RunFolder, root: string): Promise<string[]> {
  const stats = unlessMissing(() => lstatSync(run.path(root)));
  if (!stats?.isDirectory()) return stats ? [root] : [];
  return (await localHost.list(run.path(root))).map(({ path }) => `${root}/${path}`);
}
