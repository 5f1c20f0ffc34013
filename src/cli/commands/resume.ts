import type { Command } from "commander";
import { type ResumeChoices, resumeRuns } from "../../api/resume.ts";
import type { RunSession } from "../../api/session.ts";
import { printDryRun, type StartFlags, withStartOptions } from "../args/launching.ts";
import { overridesOf, withOverrides } from "../args/recipe-arguments.ts";
import { wholeNumber, withRunArgument, withRuns } from "../args/run-arguments.ts";
import { statusJson, statusText } from "../views/status-view.ts";
import { print } from "../views/terminal.ts";
import { watchLaunched } from "../views/watch.ts";

export function define(command: Command): void {
  withStartOptions(withOverrides(withRunArgument(command)))
    .option("--allow-changes", "accept changes that alter the results")
    .option("--current-code", "take today's recipe and code in place of the recorded ones")
    .option("--from-step <n>", "continue from the checkpoint of this step, not the newest", wholeNumber(0))
    .option("--failed", "of a sweep, only the points that failed")
    .option("--force", "resume although the state is unknown, or a run given to --after has not succeeded")
    // Resuming runs the recorded code, so its callbacks are trusted too.
    .action((name: string) =>
      withRuns(name, { trust: true }, (session) => resume(session, overridesOf(command), command.opts())),
    );
}

async function resume(session: RunSession, overrides: string[], flags: StartFlags & ResumeChoices): Promise<void> {
  const { runs, before, description } = await resumeRuns(session, overrides, flags);
  if (runs.length === 0) print(flags.json ? statusJson(session, before) : statusText(session, before));
  else if (flags.dryRun) printDryRun(description ?? "", flags);
  else await watchLaunched({ ...session, runs }, flags);
}
