import { statSync } from "node:fs";
import { type Command, InvalidArgumentError } from "commander";
import { openRunLauncher, type Session } from "../../../launchers/registry.ts";
import { parseDuration } from "../../../schemas/duration.ts";
import { type State, type Status, states } from "../../../schemas/run.ts";
import { isRecipeError } from "../../base/errors.ts";
import { isAlive } from "../../base/process-identity.ts";
import { offer } from "../../base/suggest.ts";
import { fetchStatuses, isLive } from "../../runs/judging/follow.ts";
import { listRuns } from "../../runs/store/find.ts";
import type { RunFolder } from "../../runs/store/folder.ts";

export interface RunFilters {
  state?: State[];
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

export function withRunFilters(command: Command): Command {
  return command
    .option("--state <states>", `only these, separated by commas: ${states.join(", ")}`, parseStates)
    .option("--recipe <name>", "only runs of this recipe")
    .option("--on <place>", "only runs on this cluster, or `local`")
    .option("--sweep <id>", "only the points of this sweep")
    .option("--since <age>", "only runs younger than this, such as 12h", parseAge)
    .option("--older-than <age>", "only runs older than this, such as 30d", parseAge);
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
  const listed = new Map(runs.map((run) => [run, withoutAsking(run, connect)]));

  const open = new Map<string, RunFolder[]>();
  for (const run of runs.filter((run) => !listed.get(run))) {
    // Local runs cost no connection, and one by one a damaged folder spoils only its own row.
    const { kind, place } = run.record.launcher;
    const key = kind === "local" ? run.dir : place;
    open.set(key, [...(open.get(key) ?? []), run]);
  }
  for (const group of open.values()) {
    const statuses = await ask(group, session);
    for (const [index, run] of group.entries()) listed.set(run, { run, status: statuses[index] as Status });
  }
  return ([...listed.values()] as Listed[]).filter(({ status }) => filters.state?.includes(status.state) ?? true);
}

/** What the folder itself can vouch for. */
function withoutAsking(run: RunFolder, connect: boolean): Listed | undefined {
  const status = run.storedStatus();
  if (status && !isLive(status.state) && status.state !== "unknown") return { run, status };
  if (run.record.launcher.kind === "local") {
    // A living supervisor keeps the stored status current.
    const owner = status?.state === "running" && run.owner(status.attempt);
    return status && owner && isAlive(owner) && !run.exit(status.attempt) ? { run, status } : undefined;
  }
  if (connect) return undefined;
  return status
    ? { run, status, asOf: statSync(run.path("status.json")).mtimeMs / 1000 }
    : { run, status: bareStatus(run, "pending", "its cluster has not been asked yet"), asOf: run.record.created };
}

async function ask(runs: readonly RunFolder[], session: Session): Promise<Status[]> {
  try {
    const launcher = await openRunLauncher(runs[0] as RunFolder, session);
    return await fetchStatuses(runs, launcher, session.access).finally(() => launcher.close());
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    session.dialog.notice(`warning: ${error.message}`);
    return runs.map((run) => bareStatus(run, "unknown", error.message));
  }
}

function bareStatus({ id }: RunFolder, state: State, message: string): Status {
  const nothing = { step: 0, attempt: 0, max_steps: null, reason: null, events_bytes: 0 };
  return { id, state, message, ...nothing, checks: [], warnings: [], losses: [], metrics: {} };
}

function parseStates(text: string): State[] {
  return text.split(",").map((name) => {
    const state = states.find((known) => known === name);
    if (!state) throw new InvalidArgumentError(offer(name, states));
    return state;
  });
}

function parseAge(text: string): number {
  const seconds = parseDuration(text);
  if (seconds === undefined) throw new InvalidArgumentError("Write an age such as 90m, 12h or 30d.");
  return seconds;
}
