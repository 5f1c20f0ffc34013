import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Host } from "../../base/host.ts";
import { localHost } from "../../base/local-host.ts";
import type { Workspace } from "../../project/settings.ts";
import { storeDir } from "../code/store.ts";
import type { Launcher } from "../launcher.ts";
import { listRuns } from "./find.ts";
import type { RunFolder } from "./folder.ts";

/** Something that `recipe clean` could remove. */
export interface Removal {
  kind: "run" | "checkpoints" | "snapshot";
  path: string;
  bytes: number;
  /** False if the run has been resumed since it was seen to have ended, and so was left alone. */
  carryOut(): Promise<boolean>;
}

export async function removalOfRun(run: RunFolder, attempt: number, launcher: Launcher): Promise<Removal> {
  const { host, dir } = await launcher.home(run);
  return {
    kind: "run",
    path: run.dir,
    bytes: await sizeOf(host, dir),
    carryOut: () =>
      unlessResumed(run, attempt, async () => {
        await host.remove([dir]);
        await localHost.remove([run.dir]);
      }),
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
  let bytes = 0;
  for (const folder of paths) bytes += await sizeOf(host, folder);
  const remove = (): Promise<void> => {
    run.update({ cleaned: true });
    return host.remove(paths);
  };
  return bytes === 0
    ? undefined
    : { kind: "checkpoints", path, bytes, carryOut: () => unlessResumed(run, attempt, remove) };
}

/** The stored snapshots that no run will need once `removals` are carried out, here and on these launchers' clusters. */
export async function unusedSnapshots(
  workspace: Workspace,
  removals: readonly Removal[],
  launchers: ReadonlyMap<string, Launcher>,
): Promise<Removal[]> {
  const going = new Set(removals.map(({ path }) => path));
  const kept = listRuns(workspace, () => undefined).filter(({ dir }) => !going.has(dir));
  const used = new Set(kept.map(({ record }) => `${record.code_hash}.tar`));
  const store = storeDir(workspace.runsDir);
  const unused = (await localHost.list(store)).filter(({ path }) => path.endsWith(".tar") && !used.has(path));
  const places = [{ host: localHost, snapshots: unused.map(({ path, size }) => ({ path: join(store, path), size })) }];
  for (const launcher of launchers.values()) {
    if (launcher.unusedSnapshots) places.push(await launcher.unusedSnapshots());
  }
  return places.flatMap(({ host, snapshots }) =>
    snapshots.map(
      ({ path, size }): Removal => ({
        kind: "snapshot",
        path,
        bytes: size,
        carryOut: () => host.remove([path]).then(() => true),
      }),
    ),
  );
}

async function unlessResumed(run: RunFolder, attempt: number, remove: () => Promise<void>): Promise<boolean> {
  if (existsSync(run.attemptPath(attempt + 1))) return false;
  await remove();
  return true;
}

async function sizeOf(host: Host, dir: string): Promise<number> {
  return (await host.list(dir)).reduce((sum, { size }) => sum + size, 0);
}
