import { statSync } from "node:fs";
import { groupByLauncher, openRunLauncher } from "../../launchers/registry.ts";
import type { State, Status } from "../../schemas/run.ts";
import { isRecipeError } from "../base/errors.ts";
import { keepingLogins } from "../base/logins.ts";
import { isLive } from "../runs/judging/follow.ts";
import { listRuns } from "../runs/store/find.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { discoverRuns } from "./discovered.ts";
import { askStatuses, type Session } from "./session.ts";

export interface RunFilters {
  state?: readonly State[];
  recipe?: string;
  on?: string;
  sweep?: string;
  since?: number;
  olderThan?: number;
}

export interface Listed {
  run: RunFolder;
  status: Status;
  /** Set where the status is only the last that was heard from a cluster: when that was. */
  asOf?: number;
}

/** Like `surveyRuns`. With `refresh` it asks the clusters, and looks for new runs on the one that the filters name. */
export function listAndRefresh(session: Session, filters: RunFilters, refresh: boolean): Promise<Listed[]> {
  return keepingLogins(async () => {
    if (refresh && filters.on !== undefined) {
      await discoverRuns(session, filters.on).catch((error) => {
        if (!isRecipeError(error)) throw error;
        session.dialog.notice(`warning: ${error.message}`);
      });
    }
    return surveyRuns(session, filters, { connect: refresh });
  });
}

/** The project's runs that pass the filters, or those of `among`, oldest first, each with its status. */
export async function surveyRuns(
  session: Session,
  filters: RunFilters,
  { connect, among }: { connect: boolean; among?: readonly RunFolder[] },
): Promise<Listed[]> {
  const now = Date.now() / 1000;
  const runs = (among ?? listRuns(session.workspace, (damage) => session.dialog.notice(`warning: ${damage}`))).filter(
    ({ record }) =>
      (filters.recipe ?? record.recipe) === record.recipe &&
      (filters.on ?? record.launcher.place) === record.launcher.place &&
      (filters.sweep === undefined || record.sweep?.id.startsWith(filters.sweep)) &&
      now - record.created <= (filters.since ?? Number.POSITIVE_INFINITY) &&
      now - record.created >= (filters.olderThan ?? Number.NEGATIVE_INFINITY),
  );
  const listed = new Map(runs.map((run) => [run, ifEnded(run)]));
  for (const group of groupByLauncher(runs.filter((run) => !listed.get(run)))) {
    for (const entry of await surveyUnfinished(session, group, connect)) listed.set(entry.run, entry);
  }
  return ([...listed.values()] as Listed[]).filter(({ status }) => filters.state?.includes(status.state) ?? true);
}

function ifEnded(run: RunFolder): Listed | undefined {
  const status = run.storedStatus();
  return status && !isLive(status.state) && status.state !== "unknown" ? { run, status } : undefined;
}

/** These runs share a launcher. */
async function surveyUnfinished(
  session: Session,
  runs: [RunFolder, ...RunFolder[]],
  connect: boolean,
): Promise<Listed[]> {
  // If the launcher cannot be opened, `ask` reports why. Without `connect`, what was last heard is still of use.
  const launcher = await openRunLauncher(runs[0], session).catch((error) => {
    if (!isRecipeError(error)) throw error;
  });
  try {
    if (!launcher || launcher.needsConnection) return connect ? await ask(session, runs) : runs.map(lastHeard);
    const listed: Listed[] = [];
    // Asking costs no connection, and one by one a damaged folder spoils only its own row.
    for (const run of runs) {
      const status = run.storedStatus();
      if (status && launcher.storedStatusIsCurrent?.(run, status)) listed.push({ run, status });
      else listed.push(...(await ask(session, [run])));
    }
    return listed;
  } finally {
    await launcher?.close();
  }
}

function lastHeard(run: RunFolder): Listed {
  const status = run.storedStatus();
  return status
    ? { run, status, asOf: statSync(run.path("status.json")).mtimeMs / 1000 }
    : { run, status: bareStatus(run, "pending", "its cluster has not been asked yet"), asOf: run.record.created };
}

async function ask(session: Session, runs: readonly RunFolder[]): Promise<Listed[]> {
  try {
    const statuses = await askStatuses(session, runs);
    return runs.map((run, index) => ({ run, status: statuses[index] as Status }));
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    session.dialog.notice(`warning: ${error.message}`);
    return runs.map((run) => ({ run, status: bareStatus(run, "unknown", error.message) }));
  }
}

/** The status of a run of which nothing has been read. */
export function bareStatus({ id }: RunFolder, state: State, message: string): Status {
  const nothing = { step: 0, attempt: 0, max_steps: null, reason: null, events_bytes: 0 };
  return { id, state, message, ...nothing, checks: [], warnings: [], losses: [], metrics: {} };
}
