// What `run`, `resume` and `--after` do with a search.
import type { ResumeChoices } from "../../api/resume.ts";
import type { Session } from "../../api/session.ts";
import { UsageError } from "../../base/errors.ts";
import { counted } from "../../base/wording.ts";
import type { DefinedSearch } from "../../search/define.ts";
import { findSearch, type SearchFolder } from "../../search/folder.ts";
import { describeSearch, resumeSearch, startSearch, withSearchPlace } from "../../search/launch.ts";
import { lookAtSearch, searchStatus, withSearch } from "../../search/session.ts";
import { searchPlanText } from "../views/search-plan-view.ts";
import { dialog } from "../views/terminal.ts";
import { printSearch, watchStartedSearch } from "../views/watch-search.ts";
import { type LaunchFlags, printDryRun, type StartFlags } from "./launching.ts";

export function runSearch(session: Session, defined: DefinedSearch, flags: LaunchFlags): Promise<void> {
  return withSearchPlace(session, defined, flags, async (context) => {
    if (flags.dryRun) {
      dialog.notice(searchPlanText(defined));
      return printDryRun(await describeSearch(context, defined, flags), flags);
    }
    for (const notice of defined.notices) dialog.notice(`note: ${notice}`);
    await watchStartedSearch(await startSearch(context, defined, flags), flags);
  });
}

export function continueSearch(
  session: Session,
  search: SearchFolder,
  overrides: readonly string[],
  flags: StartFlags & ResumeChoices & { trials?: number },
): Promise<void> {
  const { failed, currentCode, fromStep, allowChanges } = flags;
  if (overrides.length > 0 || currentCode || allowChanges || fromStep !== undefined) {
    throw new UsageError(
      `The trials of ${search.id} must stay comparable, so a search cannot be resumed with overrides, --current-code, --allow-changes or --from-step. Resume a single trial with them, or start a new search.`,
    );
  }
  return withSearch(session, search, async (open) => {
    const { state, progress } = await lookAtSearch(open);
    const total = flags.trials ?? search.record.trials;
    if (state === "succeeded" && total === search.record.trials && !failed) {
      const advice = search.record.grid ? "" : " To go further, raise its total with --trials.";
      dialog.notice(`${search.id} has finished, so there is nothing to resume.${advice}`);
      return printSearch(open, await searchStatus(open), flags);
    }
    if (flags.dryRun) {
      const unfinished = counted(progress.trials.filter(({ outcome }) => !outcome).length, "unfinished trial");
      const more = Math.max(0, total - progress.trials.length);
      return printDryRun(`# ${search.id} would continue ${unfinished}, and start ${more} more.`, flags);
    }
    await resumeSearch(open, flags);
    await watchStartedSearch(open, flags, progress);
  });
}

/** A run can wait only for runs that exist, and so it would start before the search's later trials. */
export async function checkSearchParents(session: Session, names: readonly string[] = []): Promise<void> {
  for (const search of names.flatMap((name) => findSearch(session.workspace, name) ?? [])) {
    const { state } = await withSearch(session, search, lookAtSearch);
    if (state === "succeeded") continue;
    throw new UsageError(
      `--after ${search.id}: a run cannot wait for trials that have yet to start, and that search is ${state}. Name one of its trials, or launch once it has succeeded.`,
    );
  }
}
