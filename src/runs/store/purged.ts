import { join, relative } from "node:path";
import type { Dialog } from "../../base/dialog.ts";
import { UsageError } from "../../base/errors.ts";
import type { Host } from "../../base/host.ts";
import { readRange } from "../../base/local-host.ts";
import type { RunFolder } from "./folder.ts";

interface Home {
  host: Host;
  dir: string;
}

/** A sentence that says so, if the run's folder on its cluster has no file left. */
export async function folderLoss({ host, dir }: Home, run: RunFolder): Promise<string | undefined> {
  // One small read nearly always settles it, and a folder may hold very many files.
  const [record] = await host.read([{ path: join(dir, "run.json"), length: 1 }]);
  if (record || (await host.list(dir)).length > 0) return undefined;
  return `The folder of ${run.id} on the cluster, ${dir}, is gone.`;
}

/** The same home, except that a log which the cluster has lost is read from the copy that was pulled. */
export function withPulledLogs(home: Home, run: RunFolder, dialog: Dialog): Home {
  let [isAnnounced, isChecked] = [false, false];
  const read: Host["read"] = async (requests) => {
    const there = await home.host.read(requests);
    const found = requests.map(
      (request, index) => there[index] ?? readRange({ ...request, path: run.path(relative(home.dir, request.path)) }),
    );
    if (!isAnnounced && found.some((bytes, index) => bytes !== there[index])) {
      [isAnnounced, isChecked] = [true, true];
      const loss = (await folderLoss(home, run)) ?? `A log of ${run.id} is gone from the cluster.`;
      dialog.notice(`warning: ${loss} What follows is the pulled copy, which ends where it was last pulled.`);
    } else if (!isChecked && !found.some(Boolean)) {
      isChecked = true;
      const loss = await folderLoss(home, run);
      if (loss) throw new UsageError(`${loss} This log was not pulled before that.`);
    }
    return found;
  };
  return { dir: home.dir, host: { ...home.host, read } };
}
