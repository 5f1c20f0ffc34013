import type { Status } from "../../schemas/run.ts";
import { UsageError } from "../base/errors.ts";
import { shellQuote } from "../base/shell.ts";
import { warnOfUnsetSecrets } from "../runs/audience.ts";
import { keyOf } from "../runs/compare/swept.ts";
import { fetchStatuses, isLive } from "../runs/judging/follow.ts";
import { planResume, type ResumeRequest, startResume } from "../runs/resume/resume.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { admitDiscovered } from "./discovered.ts";
import { parentsOfResume } from "./parents.ts";
import type { RunSession, Session } from "./session.ts";

export interface ResumeChoices extends Partial<Omit<ResumeRequest, "after" | "library" | "overrides">> {
  /** Take only the runs that have failed. */
  failed?: boolean;
  /** Go on although a run's state is unknown, a parent has not succeeded, or `fromStep`'s checkpoint has changed. */
  force?: boolean;
  dryRun?: boolean;
}

export interface Resumed {
  /** The runs that have a new attempt, or in a dry run would have. */
  runs: RunFolder[];
  /** The status of each of the session's runs beforehand. */
  before: Status[];
  /** In a dry run, the commands or scripts that would be carried out. */
  description?: string;
}

/** The session in which to resume these runs. Resuming runs the recorded code, so its callbacks are trusted too. */
export async function sessionForResume(
  session: Session,
  runs: readonly RunFolder[],
  { currentCode }: ResumeChoices,
): Promise<Session> {
  await admitDiscovered(session, runs, (run) => (currentCode ? undefined : run.code()));
  // Today's code brings its own callbacks.
  return {
    ...session,
    access: { ...session.access, trust: true, live: currentCode ? undefined : session.access.live },
  };
}

/** Starts a new attempt of each run that has ended with work left to do. */
export async function resumeRuns(
  session: RunSession,
  overrides: readonly string[],
  choices: ResumeChoices,
): Promise<Resumed> {
  for (const run of session.runs) keepRankedPoint(run, overrides);
  try {
    return await planAndStart(session, overrides, choices);
  } catch (error) {
    // A `clean` that got there first can make any step fail, with an error that would not say so.
    throw session.runs.map((run) => run.refusalIfCleaned()).find(Boolean) ?? error;
  }
}

/** Its result would be ranked under values that it no longer has. */
function keepRankedPoint({ id, record }: RunFolder, overrides: readonly string[]): void {
  const swept = record.rank_by ? (record.sweep?.varied.map(keyOf) ?? []) : [];
  const change = overrides.find((override) => swept.includes(keyOf(override)));
  if (change === undefined) return;
  throw new UsageError(
    `${id} is ranked by its ${keyOf(change)}, so a resume cannot change that. Start a new run: recipe rerun ${id} ${shellQuote(change)}`,
  );
}

async function planAndStart(
  session: RunSession,
  overrides: readonly string[],
  choices: ResumeChoices,
): Promise<Resumed> {
  const { runs, sweep, launcher, access, dialog } = session;
  const {
    failed,
    force,
    dryRun = false,
    allowChanges = false,
    currentCode = false,
    fromStep,
    maxParallel,
    detach,
  } = choices;
  const before = await fetchStatuses(runs, launcher, access);
  const chosen = runs
    .map((run, index) => ({ run, status: before[index] as Status }))
    .filter(({ status }) => sweep === undefined || status.state !== "pruned")
    .filter(({ status }) => (failed ? status.state === "failed" : sweep === undefined || !isLive(status.state)));
  if (chosen.length === 0) dialog.notice(failed ? "Nothing has failed." : whyNoneIsChosen(before));
  const doubtful = chosen.find(({ status }) => status.state === "unknown")?.status;
  if (doubtful && !force) {
    throw new UsageError(
      `${doubtful.id} may still be running: ${doubtful.message}. If you know that it is not, add --force.`,
    );
  }

  const request = {
    overrides,
    allowChanges,
    currentCode,
    fromStep,
    force,
    maxParallel,
    detach,
    library: access.library,
  };
  // The notices say where each run resumes from, which is untrue if a parent then makes us refuse.
  const notices: string[] = [];
  const holding = { ...session, dialog: { ...dialog, notice: (notice: string) => void notices.push(notice) } };
  const tell = (): void => {
    for (const notice of notices) dialog.notice(notice);
  };
  const launches = await planResume(holding, chosen, request).catch((error) => {
    tell();
    throw error;
  });
  const resumed = launches.map(({ run }) => run);
  const after = await parentsOfResume(session, resumed, { force, dryRun });
  tell();
  if (launches.length === 0) return { runs: [], before };
  warnOfUnsetSecrets(session.workspace, dialog);
  return {
    runs: resumed,
    before,
    description: await startResume(
      session,
      launches,
      { ...request, after, skipPreflight: choices.skipPreflight, queue: choices.queue },
      dryRun,
    ),
  };
}

function whyNoneIsChosen(statuses: readonly Status[]): string {
  return `There is nothing to resume, because every run is still going${statuses.some(({ state }) => state === "pruned") ? " or was pruned" : ""}.`;
}
