import type { Command } from "commander";
import { resumePipeline } from "../../api/pipeline/resume.ts";
import { isPipelineSession } from "../../api/pipeline/status.ts";
import { type ResumeChoices, resumeRuns, sessionForResume } from "../../api/resume.ts";
import { type RunSession, withLauncher } from "../../api/session.ts";
import { UsageError } from "../../base/errors.ts";
import { findRuns } from "../../runs/store/find.ts";
import { findSearch } from "../../search/folder.ts";
import { printDryRun, type StartFlags, withStartOptions } from "../args/launching.ts";
import { overridesOf, withOverrides } from "../args/recipe-arguments.ts";
import { openSession, wholeNumber, withRunArgument } from "../args/run-arguments.ts";
import { continueSearch } from "../args/run-search.ts";
import { sharedHelp } from "../args/shared-help.ts";
import { statusJson, statusText } from "../views/status-view.ts";
import { print } from "../views/terminal.ts";
import { watchLaunched } from "../views/watch.ts";
import { watchLaunchedPipeline } from "../views/watch-pipeline.ts";

export function define(command: Command): void {
  withStartOptions(withOverrides(withRunArgument(command)))
    .option("--allow-changes", "accept changes to the config or the data that would alter the results")
    .option("--current-code", "use the project's current recipe and code instead of the run's code snapshot")
    .option("--from-step <n>", "continue from the checkpoint of this step instead of the newest", wholeNumber(0))
    .option("--trials <n>", "for a search, the new total number of trials", wholeNumber(1))
    .option("--failed", "for a sweep, resume only the runs that failed; for a search, retry the failed trials too")
    .option(
      "--force",
      "resume even if the run's state is unknown, a run that it waits for has not succeeded, or the checkpoint of --from-step has changed",
    )
    .option("--trust", sharedHelp.trustCode)
    .action(async (name: string) => {
      const opened = await openSession(command.opts());
      const search = findSearch(opened.workspace, name);
      if (search) return continueSearch(opened, search, overridesOf(command), command.opts());
      if (command.opts().trials)
        throw new UsageError(`--trials raises the total of a search, and ${name} is not a search. Leave --trials out.`);
      const found = findRuns(opened.workspace, name);
      const session = await sessionForResume(opened, found.runs, command.opts());
      await withLauncher(session, found, (open) => resume(open, overridesOf(command), command.opts()));
    });
}

async function resume(session: RunSession, overrides: string[], flags: StartFlags & ResumeChoices): Promise<void> {
  if (isPipelineSession(session)) {
    const descriptions = await resumePipeline(session, overrides, flags);
    return flags.dryRun ? printDryRun(descriptions.join("\n\n"), flags) : watchLaunchedPipeline(session, flags);
  }
  const { runs, before, description } = await resumeRuns(session, overrides, flags);
  if (runs.length === 0) print(flags.json ? statusJson(session, before) : statusText(session, before));
  else if (flags.dryRun) printDryRun(description ?? "", flags);
  else await watchLaunched({ ...session, runs }, flags);
}
