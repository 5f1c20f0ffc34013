import type { Command } from "commander";
import type { Status } from "../../../schemas/run.ts";
import { cancelRuns } from "../../api/cancel.ts";
import { cancelPipeline } from "../../api/pipeline/cancel.ts";
import { isPipelineSession } from "../../api/pipeline/status.ts";
import { withLauncher } from "../../api/session.ts";
import { EnvironmentError } from "../../base/errors.ts";
import { findRuns } from "../../runs/store/find.ts";
import { findSearch } from "../../search/folder.ts";
import { cancelSearch, type SearchSession, withSearch } from "../../search/session.ts";
import { openSession, type RunSession, withRunArgument } from "../args/run-arguments.ts";
import { statusJson, statusText } from "../views/status-view.ts";
import { print } from "../views/terminal.ts";
import { printPipeline } from "../views/watch-pipeline.ts";
import { printSearch } from "../views/watch-search.ts";

export function define(command: Command): void {
  withRunArgument(command)
    .option("--force", "kill the workers without waiting for a checkpoint, even if the run's state is unknown")
    .option("--json", "print the status as JSON")
    .action(async (name: string, flags: { force?: boolean; json?: boolean }) => {
      const session = await openSession();
      const search = findSearch(session.workspace, name);
      const statuses = await (search
        ? withSearch(session, search, (open) => cancelTrials(open, flags))
        : withLauncher(session, findRuns(session.workspace, name), (open) => cancel(open, flags)));
      const doubtful = statuses.find(({ state }) => state === "unknown");
      if (!doubtful) return;
      const outcome = flags.force ? "was told to stop, but nothing shows that it has" : "may still be running";
      throw new EnvironmentError(`${doubtful.id} ${outcome}: ${doubtful.message}`);
    });
}

async function cancelTrials(session: SearchSession, flags: { force?: boolean; json?: boolean }): Promise<Status[]> {
  const status = await cancelSearch(session, flags);
  printSearch(session, status, flags);
  return status.statuses;
}

async function cancel(session: RunSession, flags: { force?: boolean; json?: boolean }): Promise<Status[]> {
  if (isPipelineSession(session)) {
    await cancelPipeline(session, flags);
    return (await printPipeline(session, flags)).stages.flatMap(({ status }) => status ?? []);
  }
  const statuses = await cancelRuns(session, flags);
  print(flags.json ? statusJson(session, statuses) : statusText(session, statuses));
  return statuses;
}
