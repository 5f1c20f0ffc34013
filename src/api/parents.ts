import { join } from "node:path";
import { groupByLauncher } from "../../launchers/registry.ts";
import type { Status } from "../../schemas/run.ts";
import { isRecipeError, UsageError } from "../base/errors.ts";
import { isLive } from "../runs/judging/follow.ts";
import { findRuns, listRuns } from "../runs/store/find.ts";
import { RunFolder } from "../runs/store/folder.ts";
import { surveyRuns } from "./list.ts";
import { askStatuses, type RunSession, type Session } from "./session.ts";
import { hasSucceeded } from "./success.ts";

// A run's parents are the runs that were given to `--after`, all of which must succeed before it starts.

/** The runs that these names stand for, each once. A sweep stands for all its points. */
export function findParents({ workspace }: Session, names: readonly string[]): RunFolder[] {
  return distinct(names.flatMap((name) => findRuns(workspace, name).runs));
}

/** The parents that a new run has to wait for. It throws if one has ended without success. */
export async function parentsToAwait(
  session: Session,
  parents: readonly RunFolder[],
  dryRun = false,
): Promise<RunFolder[]> {
  const { live, unsuccessful } = await sortParents(session, parents, dryRun);
  const [status] = unsuccessful;
  if (!status) return live;
  throw new UsageError(
    `--after ${status.id}: that run has not succeeded (${status.state}: ${status.message}). Continue it first: recipe resume ${status.id}`,
  );
}

/** The recorded parents that a resume of these runs has to wait for. With `force`, no parent makes it refuse. */
export async function parentsOfResume(
  session: RunSession,
  children: readonly RunFolder[],
  { force, dryRun = false, except }: { force?: boolean; dryRun?: boolean; except?: ReadonlySet<string> },
): Promise<RunFolder[]> {
  const refuse = (problem: string, advice: string): void => {
    if (!force) throw new UsageError(`${problem} ${advice}`);
    session.dialog.notice(`warning: ${problem}`);
  };
  const located = new Map<string, RunFolder | undefined>();
  for (const child of children) {
    const recorded = (child.record.after ?? []).filter(({ id }) => !except?.has(id));
    for (const parent of recorded) if (!located.has(parent.id)) located.set(parent.id, locate(session, parent));
    const gone = recorded.find(({ id }) => !located.get(id));
    // A run that has started shows that its parents had succeeded.
    if (gone && !(await hasStarted(session, child))) {
      refuse(
        `${child.id} was to start after ${gone.id}, which has been removed, so it is not known whether that run succeeded.`,
        "Add --force to start without it.",
      );
    }
  }
  const parents = [...located.values()].filter((parent) => parent !== undefined);
  const { live, unsuccessful } = await sortParents(session, parents, dryRun);
  for (const { id, state, message } of unsuccessful) {
    refuse(
      `${session.sweep ?? children[0]?.id} runs after ${id}, which has not succeeded (${state}: ${message}).`,
      `Continue that run first with \`recipe resume ${id}\`, or add --force to go on without it.`,
    );
  }
  return live;
}

/** For each of these runs, its children that are still pending or running. */
export async function liveChildren(session: Session, ids: ReadonlySet<string>): Promise<Map<string, RunFolder[]>> {
  const parentsOf = (run: RunFolder): string[] => (run.record.after ?? []).map(({ id }) => id);
  const among = listRuns(session.workspace, () => {}).filter((run) => parentsOf(run).some((id) => ids.has(id)));
  const live = await surveyRuns(session, { state: ["pending", "running"] }, { connect: true, among });
  const childrenOf = (id: string): RunFolder[] => live.flatMap(({ run }) => (parentsOf(run).includes(id) ? run : []));
  return new Map([...ids].map((id) => [id, childrenOf(id)]));
}

/** A dry run connects to nothing, so it takes a parent for live unless its folder says that it has succeeded. */
async function sortParents(
  session: Session,
  parents: readonly RunFolder[],
  dryRun: boolean,
): Promise<{ live: RunFolder[]; unsuccessful: Status[] }> {
  const live: RunFolder[] = [];
  const unsuccessful: Status[] = [];
  // The callbacks that this process holds are the child's, and not the parents'.
  const asking = { ...session, access: { ...session.access, live: undefined } };
  for (const group of groupByLauncher(parents)) {
    const statuses = dryRun ? group.map((run) => run.storedStatus()) : await askStatuses(asking, group);
    for (const [index, run] of group.entries()) {
      const status = statuses[index];
      if (status && hasSucceeded(status)) continue;
      if (dryRun || !status || isLive(status.state)) live.push(run);
      else unsuccessful.push(status);
    }
  }
  return { live, unsuccessful };
}

/** A parent may have been moved since, and its folder may now hold another run. */
function locate({ workspace }: Session, { id, dir }: { id: string; dir: string }): RunFolder | undefined {
  const recorded = RunFolder.isAt(dir) ? new RunFolder(dir) : undefined;
  if (recorded?.id === id) return recorded;
  try {
    return findRuns(workspace, id).runs.find((run) => run.id === id);
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    return undefined;
  }
}

async function hasStarted({ launcher }: RunSession, run: RunFolder): Promise<boolean> {
  const { host, dir } = await launcher.home(run);
  return (await host.list(join(dir, "attempts"))).some(({ path }) => /^\d+\/(logs|events)\/rank-/.test(path));
}

function distinct(runs: readonly RunFolder[]): RunFolder[] {
  return [...new Map(runs.map((run) => [run.dir, run])).values()];
}
