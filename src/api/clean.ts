import { realpathSync } from "node:fs";
import { openLauncher, openRunLauncher, type Session } from "../../launchers/registry.ts";
import { codeOf, isRecipeError, messageOf, UsageError } from "../base/errors.ts";
import { unlessMissing } from "../base/missing.ts";
import { shortPath } from "../base/short-path.ts";
import { isLive } from "../runs/judging/follow.ts";
import type { Launcher } from "../runs/launcher.ts";
import {
  type Removal,
  removalOfCheckpoints,
  removalOfCopy,
  removalOfRun,
  removalsOfSnapshots,
  unusedLocalSnapshots,
} from "../runs/store/clean.ts";
import { type Found, findRuns, foldersByRun } from "../runs/store/find.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { FreedSpace } from "../runs/store/freed-space.ts";
import { lineageOf, removeEmptyPipelines } from "../runs/store/pipelines.ts";
import { type RunFilters, surveyRuns } from "./list.ts";
import { liveChildren } from "./parents.ts";
import { neededByPipelines } from "./pipeline/needs.ts";

export interface CleanRequest extends RunFilters {
  /** Runs or sweeps. With none and no filter, only unused code snapshots are removed. */
  names: readonly string[];
  /** Remove only the runs' checkpoints. */
  checkpoints?: boolean;
  /** Remove a named run although nobody can say whether it has ended. */
  force?: boolean;
}

export interface Removable extends Pick<Removal, "kind" | "path" | "cluster"> {
  /** What removing it would free, after those before it. */
  bytes: number;
}

export interface Cleaned {
  /** Undefined if nothing was confirmed. */
  freed?: number;
  /** Whether a disk or a cluster failed. Each failure has been given to the session's dialog. */
  failed: boolean;
}

/** Finds what can be removed, and removes it if `confirm` agrees. One failure does not stop the rest. */
export async function cleanRuns(
  session: Session,
  request: CleanRequest,
  confirm: (removable: Removable[]) => Promise<boolean>,
): Promise<Cleaned> {
  const launchers = new Map<string, Launcher>();
  const result: Cleaned = { failed: false };
  const orKeep: OrKeep = async (what, work) => {
    try {
      return await work();
    } catch (error) {
      if (!isRecipeError(error) && codeOf(error) === undefined) throw error;
      const isRefusal = isRecipeError(error) && error.exitCode === 2;
      result.failed ||= !isRefusal;
      session.dialog.notice(
        `${isRefusal ? "Keeping" : "Could not remove"} ${what}: ${messageOf(error).replace(/\.$/, "")}.`,
      );
      return undefined;
    }
  };
  try {
    const removals = await findRunRemovals(session, request, launchers, orKeep);
    if (!request.checkpoints) {
      if (request.on !== undefined && !launchers.has(request.on)) {
        launchers.set(request.on, await openLauncher(request.on, session));
      }
      removals.push(...(await findSnapshotRemovals(session, removals, launchers, orKeep)));
    }
    const expected = new FreedSpace();
    const removable = removals.map(({ kind, path, cluster, parts }) => ({
      kind,
      path,
      cluster,
      bytes: freedBy(parts, expected),
    }));
    if (await confirm(removable)) result.freed = await carryOut(removals, orKeep);
    if (result.freed !== undefined) removeEmptyPipelines(session.workspace);
    return result;
  } finally {
    for (const launcher of launchers.values()) await launcher.close();
  }
}

/** Whether the request names runs or has a filter that chooses some. */
export function choosesRuns({ names, state, recipe, sweep, since, olderThan }: CleanRequest): boolean {
  return names.length > 0 || [state, recipe, sweep, since, olderThan].some((filter) => filter !== undefined);
}

/** Does one piece of work. If that fails, it says that `what` stays and why, and gives undefined. */
type OrKeep = <T>(what: string, work: () => Promise<T>) => Promise<T | undefined>;

async function findRunRemovals(
  session: Session,
  request: CleanRequest,
  launchers: Map<string, Launcher>,
  orKeep: OrKeep,
): Promise<Removal[]> {
  const { names, checkpoints, force } = request;
  if (checkpoints && !choosesRuns(request)) {
    throw new UsageError(
      "--checkpoints needs to know whose checkpoints to remove. Name runs, or choose them with a filter such as --older-than 30d.",
    );
  }
  if (force && names.length === 0) throw new UsageError("--force applies only to runs that you name.");
  const named = new Map(
    names.flatMap((name) => ownRuns(findRuns(session.workspace, name))).map((run) => [run.dir, run]),
  );
  const among = choosesRuns(request) && names.length === 0 ? undefined : [...named.values()];
  // An unknown status may not know the attempt. It is read first, so that one begun after the survey counts as newer.
  const attempts = new Map(force ? among?.map((run) => [run, run.latestAttempt()]) : []);

  const surveyed = await surveyRuns(session, request, { connect: true, among });
  const folders = foldersByRun(session.workspace);
  const chosen = new Set(surveyed.map(({ run }) => realPath(run)));
  const accepted = new Set<string>();
  const removals: Removal[] = [];
  const ids = new Set(surveyed.map(({ run }) => run.id));
  const [children, needed] = [await liveChildren(session, ids), await neededByPipelines(session, ids)];
  for (const { run, status } of surveyed) {
    const removal = await orKeep(run.id, async () => {
      if (isLive(status.state)) throw new UsageError(`it is ${status.state}`);
      // A job reads its parents' exit records whenever it starts, also after a requeue.
      const child = children.get(run.id)?.findLast((each) => !checkpoints || lineageOf(each).upstream);
      if (child) throw new UsageError(`${child.id} runs after it, and has not ended`);
      if (needed.has(run.id)) throw new UsageError(`the pipeline ${needed.get(run.id)} needs it, and has not ended`);
      // The cluster's folder may be shared with other people and other projects.
      if (run.record.discovered && names.length === 0) {
        throw new UsageError(
          `it was launched elsewhere. To remove it, also from its cluster, run \`recipe clean ${run.id}\``,
        );
      }
      if (status.state === "unknown" && !force) {
        throw new UsageError(
          `it may still be running. If you know that it has ended, run \`recipe clean ${run.id} --force\``,
        );
      }
      const { place } = run.record.launcher;
      const launcher = launchers.get(place) ?? (await openRunLauncher(run, session));
      launchers.set(place, launcher);
      const attempt = status.state === "unknown" ? Math.max(status.attempt, attempts.get(run) ?? 0) : status.attempt;
      const own = realPath(run);
      accepted.add(own);
      // All copies of a run share one folder on its cluster, which goes with the last of them.
      const copies = launcher.needsConnection ? [...(folders.get(run.id) ?? [])].filter((dir) => dir !== own) : [];
      if (copies.every((dir) => accepted.has(dir))) {
        return checkpoints
          ? removalOfCheckpoints(run, attempt, launcher)
          : removalOfRun(run, attempt, launcher, copies);
      }
      const staying = copies.filter((dir) => !chosen.has(dir)).map((dir) => shortPath(dir));
      if (staying.length > 0) {
        session.dialog.notice(
          `Keeping the files of ${run.id} on ${place}, because that run is also in ${staying.join(", ")}. To remove them, name all of the run's folders.`,
        );
      }
      return checkpoints ? undefined : removalOfCopy(run, attempt);
    });
    if (removal) removals.push(removal);
  }
  return removals;
}

/** The runs that a pipeline has only reused are not its own. */
function ownRuns({ runs, pipeline }: Found): RunFolder[] {
  return runs.filter((run) => !pipeline?.stages.some(({ id, reused }) => reused && id === run.id));
}

/** Another process may have removed the folder by now. */
function realPath({ dir }: RunFolder): string {
  return unlessMissing(() => realpathSync(dir)) ?? dir;
}

/** The stored snapshots that no run will need once `runs` are removed, here and on these launchers' clusters. */
async function findSnapshotRemovals(
  { workspace }: Session,
  runs: readonly Removal[],
  launchers: ReadonlyMap<string, Launcher>,
  orKeep: OrKeep,
): Promise<Removal[]> {
  const without = (going: readonly Removal[]) => () =>
    unusedLocalSnapshots(workspace, new Set(going.map(({ path }) => path)));
  const found = [
    await orKeep("the code snapshots on this machine", () => removalsOfSnapshots(without(runs), without([]))),
  ];
  for (const [place, launcher] of launchers) {
    const list = launcher.unusedSnapshots?.bind(launcher);
    const removals = list && (await orKeep(`the code snapshots on ${place}`, () => removalsOfSnapshots(list, list)));
    found.push(removals?.map((removal) => ({ ...removal, cluster: { name: place, path: removal.path } })));
  }
  return found.flatMap((removals) => removals ?? []);
}

async function carryOut(removals: readonly Removal[], orKeep: OrKeep): Promise<number> {
  const space = new FreedSpace();
  let freed = 0;
  for (const removal of removals) {
    const isGone = await orKeep(shortPath(removal.path), () => removal.carryOut().then(() => true));
    freed += freedBy(isGone ? removal.parts : await Promise.all(removal.parts.map(goneFrom)), space);
  }
  return freed;
}

/** What a removal that failed midway did remove. Nothing counts if that cannot be found out. */
async function goneFrom(part: Removal["parts"][number]): Promise<Removal["parts"][number]> {
  const left = await part.host.measure(part.paths).catch(() => part.files);
  const inodes = new Set(left.map(({ inode }) => inode));
  return { ...part, files: part.files.filter(({ inode }) => !inodes.has(inode)) };
}

function freedBy(parts: Removal["parts"], space: FreedSpace): number {
  return parts.reduce((sum, { host, files }) => sum + space.remove(host, files), 0);
}
