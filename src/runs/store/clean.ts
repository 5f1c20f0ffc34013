import { randomBytes } from "node:crypto";
import { readdirSync, renameSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isDiskFull } from "../../base/disk-failure.ts";
import { UsageError } from "../../base/errors.ts";
import type { FileEntry, Host, StoredFile } from "../../base/host.ts";
import { localHost } from "../../base/local-host.ts";
import { unlessMissing } from "../../base/missing.ts";
import { shortPath } from "../../base/short-path.ts";
import type { Workspace } from "../../project/settings.ts";
import { storeDir } from "../code/store.ts";
import type { Launcher } from "../launcher.ts";
import { whileMarkedAsCleaning } from "./cleaning-marker.ts";
import { listRuns } from "./find.ts";
import { RunFolder } from "./folder.ts";
import { isRunRecord } from "./record-names.ts";

/** Something that `recipe clean` could remove. */
export interface Removal {
  kind: "run" | "checkpoints" | "snapshot";
  path: string;
  /** Set where files on a cluster go: the cluster's name, and their path there. */
  cluster?: { name: string; path: string };
  /** What it consists of, on each machine. */
  parts: { host: Host; paths: string[]; files: StoredFile[] }[];
  /** Throws a UsageError, with nothing removed, if it turns out to be in use. */
  carryOut(): Promise<void>;
}

/** `attempt` is the latest one that was seen to have ended. `copies` are other folders of the run, which go before it. */
export async function removalOfRun(
  run: RunFolder,
  attempt: number,
  launcher: Launcher,
  copies: readonly string[] = [],
): Promise<Removal> {
  const home = await launcher.home(run);
  const remote = launcher.needsConnection ? [await measured(home.host, [home.dir])] : [];
  return {
    kind: "run",
    path: run.dir,
    ...onCluster(run, launcher, home.dir),
    parts: [...remote, await measured(localHost, [run.dir])],
    carryOut: () =>
      unlessResumed(run, attempt, launcher, async () => {
        const kept = copies.find((dir) => RunFolder.isAt(dir));
        if (kept) throw new UsageError(`${shortPath(kept)} was not removed, and needs the same folder on the cluster`);
        // The local folder goes last, since it is what finds the other.
        for (const { host, paths } of remote) await host.remove(paths);
        await removeRunFolder(run.dir);
      }),
  };
}

/** Removes a cluster run's folder on this machine alone, because another folder here still stands for the run. */
export async function removalOfCopy(run: RunFolder, attempt: number): Promise<Removal> {
  return {
    kind: "run",
    path: run.dir,
    parts: [await measured(localHost, [run.dir])],
    carryOut: () => unlessResumed(run, attempt, undefined, () => removeRunFolder(run.dir)),
  };
}

export async function removalOfCheckpoints(
  run: RunFolder,
  attempt: number,
  launcher: Launcher,
): Promise<Removal | undefined> {
  const { host, dir } = await launcher.home(run);
  const path = join(dir, "checkpoints");
  // The worker sets aside, in each attempt's folder, the checkpoints that it could not load.
  const paths = [path, ...Array.from({ length: attempt + 1 }, (_, n) => join(dir, "attempts", String(n), "damaged"))];
  const part = await measured(host, paths);
  async function remove(): Promise<void> {
    try {
      run.update({ cleaned: true });
    } catch (error) {
      if (!isDiskFull(error)) throw error;
      await host.remove(paths);
      return run.update({ cleaned: true });
    }
    await host.remove(paths);
  }
  if (part.files.length === 0) return undefined;
  return {
    kind: "checkpoints",
    path,
    ...onCluster(run, launcher, path),
    parts: [part],
    carryOut: () => unlessResumed(run, attempt, launcher, remove),
  };
}

function onCluster(run: RunFolder, launcher: Launcher, path: string): Pick<Removal, "cluster"> {
  return launcher.needsConnection ? { cluster: { name: run.record.launcher.place, path } } : {};
}

/** Lists the snapshots in one place that no run needs. It throws if it cannot tell. */
export type SnapshotLister = () => Promise<{ host: Host; snapshots: FileEntry[] }>;

/** The snapshots in this machine's store that no run needs, apart from the runs in the folders `going`. */
export async function unusedLocalSnapshots(
  workspace: Workspace,
  going: ReadonlySet<string>,
): ReturnType<SnapshotLister> {
  const store = storeDir(workspace.runsDir);
  const stored = (await localHost.list(store)).filter(({ path }) => path.endsWith(".tar"));
  const runs = listRuns(workspace, (damage) => {
    if (stored.length > 0) throw new UsageError(`a run that cannot be read may need them (${damage})`);
  });
  const used = new Set(runs.filter(({ dir }) => !going.has(dir)).map(({ record }) => `${record.code_hash}.tar`));
  const unused = stored.filter(({ path }) => !used.has(path));
  return { host: localHost, snapshots: unused.map(({ path, size }) => ({ path: join(store, path), size })) };
}

/** `listAgain` is asked before the first is removed, since a run may have been kept or launched in the meantime. */
export async function removalsOfSnapshots(list: SnapshotLister, listAgain: SnapshotLister): Promise<Removal[]> {
  const { host, snapshots } = await list();
  let stillUnused: ReturnType<SnapshotLister> | undefined;
  async function remove(path: string): Promise<void> {
    stillUnused ??= listAgain();
    if (!(await stillUnused).snapshots.some((unused) => unused.path === path)) throw new UsageError("a run needs it");
    await host.remove([path]);
  }
  const removals: Removal[] = [];
  for (const { path } of snapshots) {
    removals.push({ kind: "snapshot", path, parts: [await measured(host, [path])], carryOut: () => remove(path) });
  }
  return removals;
}

async function measured(host: Host, paths: string[]): Promise<Removal["parts"][number]> {
  return { host, paths, files: await host.measure(paths) };
}

/** Without a launcher, only this machine is asked. */
function unlessResumed(
  run: RunFolder,
  attempt: number,
  launcher: Launcher | undefined,
  remove: () => Promise<void>,
): Promise<void> {
  const isNewer = (path: string): boolean => Number.parseInt(path, 10) > attempt;
  return whileMarkedAsCleaning(run, async () => {
    if (unlessMissing(() => readdirSync(run.path("attempts")))?.some(isNewer)) {
      throw new UsageError("it has been resumed meanwhile");
    }
    const home = launcher?.needsConnection && (await launcher.home(run));
    if (home && (await home.host.list(join(home.dir, "attempts"))).some(({ path }) => isNewer(path))) {
      throw new UsageError(
        `${run.record.launcher.place} has a newer attempt, so another copy of this run folder has resumed it. Clean it from that copy`,
      );
    }
    await remove();
  });
}

/** The records go last and all at once, so that a removal which is cut short leaves a run that can be cleaned again. */
async function removeRunFolder(dir: string): Promise<void> {
  const inside = (folder: string): string[] =>
    (unlessMissing(() => readdirSync(join(dir, folder))) ?? []).map((name) => join(folder, name));
  const contents = [...inside("").filter((name) => name !== "attempts"), ...inside("attempts").flatMap(inside)];
  await localHost.remove(contents.filter((path) => !isRunRecord(path)).map((path) => join(dir, path)));
  const hidden = join(dirname(dir), `.${basename(dir)}.${randomBytes(4).toString("hex")}`);
  try {
    renameSync(dir, hidden);
  } catch (error) {
    if (!isDiskFull(error)) throw error;
    return localHost.remove([dir]);
  }
  await localHost.remove([hidden]).catch((error: unknown) => {
    renameSync(hidden, dir);
    throw error;
  });
}
