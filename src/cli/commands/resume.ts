import type { Command } from "commander";
import type { Status } from "../../../schemas/run.ts";
import { UsageError } from "../../base/errors.ts";
import { fetchStatuses, isLive } from "../../runs/judging/follow.ts";
import { planResume, startResume } from "../../runs/resume/resume.ts";
import { printDryRun, type StartFlags, withStartOptions } from "../args/launching.ts";
import { overridesOf, withOverrides } from "../args/recipe-arguments.ts";
import { type RunSession, wholeNumber, withRunArgument, withRuns } from "../args/run-arguments.ts";
import { statusJson, statusText } from "../views/status-view.ts";
import { dialog, print } from "../views/terminal.ts";
import { watchLaunched } from "../views/watch.ts";

interface Flags extends StartFlags {
  allowChanges?: boolean;
  currentCode?: boolean;
  fromStep?: number;
  failed?: boolean;
  force?: boolean;
}

export function define(command: Command): void {
  withStartOptions(withOverrides(withRunArgument(command)))
    .option("--allow-changes", "accept changes that alter the results")
    .option("--current-code", "take today's recipe and code in place of the recorded ones")
    .option("--from-step <n>", "continue from the checkpoint of this step, not the newest", wholeNumber(0))
    .option("--failed", "of a sweep, only the points that failed")
    .option("--force", "resume although the state is unknown")
    // Resuming runs the recorded code, so its callbacks are trusted too.
    .action((name: string) =>
      withRuns(name, { trust: true }, (session) => resume(session, overridesOf(command), command.opts())),
    );
}

async function resume(session: RunSession, overrides: string[], flags: Flags): Promise<void> {
  const { runs, sweep, launcher, access } = session;
  const statuses = await fetchStatuses(runs, launcher, access);
  const chosen = runs
    .map((run, index) => ({ run, status: statuses[index] as Status }))
    .filter(({ status }) => (flags.failed ? status.state === "failed" : sweep === undefined || !isLive(status.state)));
  const doubtful = chosen.find(({ status }) => status.state === "unknown")?.status;
  if (doubtful && !flags.force) {
    throw new UsageError(
      `${doubtful.id} may still be running: ${doubtful.message}. If you know that it is not, add --force.`,
    );
  }

  const { allowChanges = false, currentCode = false, fromStep, maxParallel, detach } = flags;
  const request = { overrides, allowChanges, currentCode, fromStep, maxParallel, detach, library: access.library };
  const launches = await planResume(session, chosen, request);
  if (launches.length === 0) {
    if (chosen.length === 0) dialog.notice(flags.failed ? "Nothing has failed." : "Every run is still going.");
    return print(flags.json ? statusJson(session, statuses) : statusText(session, statuses));
  }
  if (flags.dryRun) return printDryRun((await startResume(session, launches, request, true)) ?? "", flags);
  await startResume(session, launches, request, false);
  await watchLaunched({ ...session, runs: launches.map(({ run }) => run) }, flags);
}
