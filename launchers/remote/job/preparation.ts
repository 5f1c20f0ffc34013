import { realpathSync, rmSync, statSync, symlinkSync } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import type { JobSettings } from "../../../schemas/job.ts";
import { unlessDiskFails } from "../../../src/base/disk-failure.ts";
import { expandHome } from "../../../src/base/home.ts";
import { readRange } from "../../../src/base/local-host.ts";
import { makeFolder } from "../../../src/base/make-folder.ts";
import { unlessMissing } from "../../../src/base/missing.ts";
import { packageDamage } from "../../../src/runs/code/package-check.ts";
import { openWorkingCopy, type WorkingFolder } from "../../../src/runs/code/working-folder.ts";
import { RunFolder } from "../../../src/runs/store/folder.ts";

const LOG_END_BYTES = 2000;
const LOG_END_LINES = 5;

/** The first of these runs that has not succeeded. Slurm starts the child of a failed job if it has forgotten that job. */
export function findBlocker(parents: readonly string[]): string | undefined {
  const runs = parents.map((dir) => new RunFolder(expandHome(dir)));
  const blocker = runs.find((run) => !run.exit(run.latestAttempt())?.succeeded);
  return blocker && basename(blocker.dir);
}

/** The run's own copy of its code, with the cluster's links in it. */
export async function openJobFolder(
  run: RunFolder,
  clusterDir: string,
  settings: Pick<JobSettings, "code" | "links">,
): Promise<WorkingFolder> {
  const damage = packageDamage(process.env.RECIPE_PACKAGE_DIR ?? "");
  if (damage) throw new Error(damage);
  const folder = await openWorkingCopy(run, join(clusterDir, settings.code));
  for (const [name, written] of Object.entries(settings.links)) {
    const [link, target] = [join(folder.dir, name), resolve(expandHome(written))];
    // A path under another symbolic link leads to the user's own files, which must not be changed.
    if (!`${nearestRealPath(dirname(link))}${sep}`.startsWith(`${realpathSync(folder.dir)}${sep}`)) {
      throw new Error(`${name} lies under another symbolic link`);
    }
    if (target.startsWith(join(clusterDir, "shared", sep))) makeFolder(target);
    makeFolder(dirname(link));
    rmSync(link, { recursive: true, force: true });
    symlinkSync(target, link);
  }
  return folder;
}

function nearestRealPath(path: string): string {
  return unlessMissing(() => realpathSync(path)) ?? nearestRealPath(dirname(path));
}

/** Appends the end of the job's own log, which is the only record of a failure outside the workers. */
export function withLogEnd(message: string, path: string): string {
  const end = unlessDiskFails(() => readRange({ path, offset: Math.max(0, statSync(path).size - LOG_END_BYTES) }));
  const lines = end?.toString().trimEnd().split("\n").slice(-LOG_END_LINES).join("\n");
  return lines ? `${message}. The end of ${path}:\n${lines}` : message;
}
