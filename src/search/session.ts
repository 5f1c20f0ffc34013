// A search as a command sees it, whether it is driven on this machine or on a cluster.
import { existsSync, readFileSync, rmSync } from "node:fs";
import { openRunLauncher } from "../../launchers/registry.ts";
import type { Status, StopRequest } from "../../schemas/run.ts";
import { type SearchView, searchViewSchema } from "../../schemas/search.ts";
import { cancelRuns } from "../api/cancel.ts";
import type { RunSession, Session } from "../api/session.ts";
import { unlessDiskFails } from "../base/disk-failure.ts";
import { RecipeError } from "../base/errors.ts";
import { replaceFile } from "../base/replace-file.ts";
import { placeSnapshot } from "../runs/code/store.ts";
import { CALLBACKS_FILE } from "../runs/judging/callback-code.ts";
import { fetchStatuses } from "../runs/judging/follow.ts";
import type { DriverCall, Launcher } from "../runs/launcher.ts";
import { pointsOf } from "../runs/store/find.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { readRecord, writeRecord } from "../runs/store/records.ts";
import { type DriverCommand, driverCommands } from "./driver/control.ts";
import type { SearchFolder } from "./folder.ts";

export interface SearchSession extends Session {
  search: SearchFolder;
  launcher: Launcher;
}

/** A search with the trials that have a run, each with its status. */
export interface SearchStatus {
  view: SearchView;
  trials: RunSession;
  statuses: Status[];
}

/** Opens the search's launcher, for the time that `use` takes. */
export async function withSearch<T>(
  session: Session,
  search: SearchFolder,
  use: (session: SearchSession) => Promise<T>,
): Promise<T> {
  const launcher = await openRunLauncher(search.template, session);
  try {
    return await use({ ...session, search, launcher });
  } finally {
    await launcher.close();
  }
}

export async function callDriver(
  { search, launcher }: SearchSession,
  command: DriverCommand,
  argument: unknown = null,
  supplies?: DriverCall["supplies"],
): Promise<SearchView> {
  if (!launcher.callDriver) return driverCommands[command](search, argument);
  const task = `${command === "look" ? "look at" : command} the search`;
  const words = [command, JSON.stringify(argument)] as const;
  const answer = JSON.parse(await launcher.callDriver({ id: search.id, task, words, supplies }));
  if (!answer.error) return searchViewSchema.parse(answer);
  throw new RecipeError(`On ${search.record.template.launcher.place}: ${answer.error}`, answer.exitCode === 2 ? 2 : 3);
}

/** How the search stands. Trials that its cluster has started since the last look get their folders here. */
export async function lookAtSearch(session: SearchSession): Promise<SearchView> {
  const { search, launcher, workspace } = session;
  if (!launcher.discover) return callDriver(session, "look");
  const heard = lastHeard(search);
  // A search that has ended changes only if it is resumed from here, which clears the stored state.
  if (heard && heard.state !== "running") return heard;
  const view = await callDriver(session, "look");
  if (view.state !== "running" || view.progress.launches !== heard?.progress.launches) {
    await launcher.discover(workspace, search.id);
    for (const run of pointsOf(workspace, search.id)) acceptAsOwn(run, search);
    writeRecord(search.path("heard"), view);
  }
  return view;
}

/** For a search on a cluster: how it stood at the last look. */
export function lastHeard(search: SearchFolder): SearchView | undefined {
  return unlessDiskFails(() => readRecord(search.path("heard"), searchViewSchema));
}

export function forgetWhatWasHeard(search: SearchFolder): void {
  rmSync(search.path("heard"), { force: true });
}

/** A trial that was found on the cluster needs no `--trust`, because it is given the code that was launched from here. */
function acceptAsOwn(run: RunFolder, search: SearchFolder): void {
  const { record } = run;
  const { code_hash, source, launcher } = search.record.template;
  if (!record.discovered || record.code_hash !== code_hash || record.later_code) return;
  placeSnapshot(search.path("code"), run.path("code.tar"));
  rmSync(run.path("callbacks-first.mjs"), { force: true });
  if (existsSync(run.path(CALLBACKS_FILE))) {
    if (!existsSync(search.path("bundle"))) return;
    replaceFile(run.path(CALLBACKS_FILE), readFileSync(search.path("bundle")));
  }
  run.update({ discovered: undefined, source, launcher: { ...record.launcher, python: launcher.python } });
}

export async function searchStatus(session: SearchSession): Promise<SearchStatus> {
  const view = await lookAtSearch(session);
  const trials = { ...session, runs: pointsOf(session.workspace, session.search.id), sweep: session.search.id };
  return { view, trials, statuses: await fetchStatuses(trials.runs, session.launcher, session.access) };
}

/** Returns once no further trial can start, and those that are going have been asked to stop. */
export async function stopSearch(session: SearchSession, request: StopRequest): Promise<void> {
  await callDriver(session, "stop", request);
  forgetWhatWasHeard(session.search);
}

/** Ends the search, and waits for its trials to save and stop. */
export async function cancelSearch(session: SearchSession, { force = false }): Promise<SearchStatus> {
  const wasRunning = (await lookAtSearch(session)).state === "running";
  await stopSearch(session, { reason: "cancelled", message: "", force });
  const { view, trials } = await searchStatus(session);
  return { view, trials, statuses: await cancelRuns(trials, { force }, { isTold: wasRunning }) };
}
