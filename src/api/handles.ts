import { openRunLauncher } from "../../launchers/registry.ts";
import type { Status } from "../../schemas/run.ts";
import { isRecipeError, UsageError } from "../base/errors.ts";
import { keepingLogins } from "../base/logins.ts";
import { eventsOf } from "../runs/events/history.ts";
import { fetchStatuses, isLive } from "../runs/judging/follow.ts";
import type { Found } from "../runs/store/find.ts";
import { RunFolder } from "../runs/store/folder.ts";
import { cancelRuns } from "./cancel.ts";
import { readEvidence } from "./evidence.ts";
import { streamEvents, waitForRuns } from "./follow.ts";
import { type Launchable, startRuns } from "./launch.ts";
import { withChanges } from "./rerun.ts";
import { type ResumeChoices, resumeRuns, sessionForResume } from "./resume.ts";
import { askStatuses, type RunSession, type Session, withLauncher } from "./session.ts";
import type { Run, RunStatus, Sweep, SweepSettings } from "./types.ts";

/** Runs that a program holds. */
export interface Held {
  session: Session;
  found: Found;
  /** Settles once the jobs that this process supervises have ended. */
  supervised?: Promise<unknown>;
}

export function runHandle(held: Held): Run {
  const run = held.found.runs[0] as RunFolder;
  const only = async (statuses: Promise<RunStatus[]>): Promise<RunStatus> => (await statuses)[0] as RunStatus;
  const alone = { ...held, found: { runs: [run] } };
  return {
    id: run.id,
    dir: run.dir,
    plan: run.plan(),
    status: () => only(status(alone)),
    wait: () => only(wait(alone)),
    cancel: (settings = {}) => only(cancel(alone, settings)),
    events: () => eventsOf(run),
    follow: ({ signal } = {}) => streamEvents(held.session, new RunFolder(run.dir), signal),
    resume: async (overrides = [], settings = {}) =>
      runHandle(await keepingLogins(() => resume(alone, overrides, settings))),
    rerun: async (settings = {}) => runHandle(await rerun(alone, settings)),
  };
}

export function sweepHandle(held: Held): Sweep {
  const { session, found } = held;
  return {
    id: found.sweep as string,
    // A point is waited for by itself, and not until the whole sweep has ended.
    runs: found.runs.map((run) => runHandle({ session, found: { runs: [run] } })),
    status: () => status(held),
    wait: () => wait(held),
    cancel: (settings = {}) => cancel(held, settings),
    resume: async (overrides = [], settings = {}) =>
      sweepHandle(await keepingLogins(() => resume(held, overrides, settings))),
    rerun: async (settings = {}) => sweepHandle(await rerun(held, settings)),
  };
}

export async function launchAndHold(session: Session, what: Launchable, settings: SweepSettings): Promise<Held> {
  checkCount("maxParallel", settings.maxParallel, 1);
  const after = [settings.after ?? []].flat().flatMap((parent) => {
    if (typeof parent === "string") return parent;
    return "runs" in parent ? parent.runs.map(({ dir }) => dir) : parent.dir;
  });
  const started = await startRuns(session, what, { ...settings, after });
  return { session, found: { runs: started.runs, sweep: started.sweep }, ...(await letGo(started)) };
}

export function publicStatus({ id, state, step, checks, attempt, message, metrics }: Status): RunStatus {
  return { id, state, step, checks, attempt, message, metrics };
}

/** Closes the launcher: at once, or in the background when the jobs that it supervises have ended. */
async function letGo(started: RunSession): Promise<Pick<Held, "supervised">> {
  const { launcher } = started;
  if (!launcher.supervising) {
    await launcher.close();
    return {};
  }
  const supervised = waitForRuns(started).finally(() => launcher.close());
  // `wait()` reports a failure. A program that never calls it must not be ended by an unhandled rejection.
  supervised.catch(() => undefined);
  return { supervised };
}

async function status({ session, found }: Held): Promise<RunStatus[]> {
  return (await askStatuses(session, reopen(found).runs)).map(publicStatus);
}

async function wait({ session, found, supervised }: Held): Promise<RunStatus[]> {
  await supervised;
  return withLauncher(session, reopen(found), async (open) => {
    const { runs, launcher, access } = open;
    const now = await fetchStatuses(runs, launcher, access);
    const statuses = now.some(({ state }) => isLive(state)) ? await waitForRuns(open) : now;
    const results: RunStatus[] = [];
    for (const [index, status] of statuses.entries()) {
      // How a run ended is known although its cluster cannot be reached for the log.
      const evidence = await readEvidence(runs[index] as RunFolder, launcher, status).catch((error) => {
        if (!isRecipeError(error)) throw error;
      });
      results.push({ ...publicStatus(status), ...(evidence && { evidence }) });
    }
    return results;
  });
}

async function cancel({ session, found }: Held, settings: { force?: boolean }): Promise<RunStatus[]> {
  return (await withLauncher(session, reopen(found), (open) => cancelRuns(open, settings))).map(publicStatus);
}

async function resume(held: Held, overrides: readonly string[], choices: ResumeChoices): Promise<Held> {
  checkCount("maxParallel", choices.maxParallel, 1);
  checkCount("fromStep", choices.fromStep, 0);
  const found = reopen(held.found);
  const session = await sessionForResume(held.session, found.runs, choices);
  const open = { ...session, ...found, launcher: await openRunLauncher(found.runs[0] as RunFolder, session) };
  try {
    const { runs } = await resumeRuns(open, overrides, choices);
    return { session, found, ...(await letGo({ ...open, runs })) };
  } catch (error) {
    await open.launcher.close();
    throw error;
  }
}

function rerun(
  held: Held,
  { overrides = [], zip, ...settings }: SweepSettings & { overrides?: readonly string[] },
): Promise<Held> {
  const { found } = held;
  // An override may choose other callbacks than those that this process holds, so they come from the run's folder.
  const isCompiled = overrides.length > 0 && found.runs[0]?.firstCode().source;
  const session = isCompiled ? { ...held.session, access: { ...held.session.access, live: undefined } } : held.session;
  const changes = { overrides, zip, sweeps: found.sweep !== undefined };
  return keepingLogins(async () => launchAndHold(session, await withChanges(session, found, changes), settings));
}

/** A handle may be kept for long, and a resume changes `run.json`, for example by giving the run another job. */
function reopen({ runs, sweep }: Found): Found {
  return { runs: runs.map(({ dir }) => new RunFolder(dir)), sweep };
}

function checkCount(name: string, value: number | undefined, least: number): void {
  if (value === undefined || (Number.isInteger(value) && value >= least)) return;
  throw new UsageError(`${name} is ${value}. Give a whole number, ${least} or more.`);
}
