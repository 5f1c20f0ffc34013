import type { Command } from "commander";
import type { Status } from "../../../schemas/run.ts";
import { cancelRuns } from "../../api/cancel.ts";
import { cancelPipeline } from "../../api/pipeline/cancel.ts";
import { isPipelineSession } from "../../api/pipeline/status.ts";
import { EnvironmentError } from "../../base/errors.ts";
import { type RunSession, withRunArgument, withRuns } from "../args/run-arguments.ts";
import { statusJson, statusText } from "../views/status-view.ts";
import { print } from "../views/terminal.ts";
import { printPipeline } from "../views/watch-pipeline.ts";

export function define(command: Command): void {
  withRunArgument(command)
    .option("--force", "kill it, without waiting for a checkpoint")
    .option("--json", "print the status as JSON")
    .action((name: string, flags: { force?: boolean; json?: boolean }) =>
      withRuns(name, {}, async (session) => {
        const statuses = await cancel(session, flags);
        const doubtful = statuses.find(({ state }) => state === "unknown");
        if (!doubtful) return;
        const outcome = flags.force ? "was told to stop, but nothing shows that it has" : "may still be running";
        throw new EnvironmentError(`${doubtful.id} ${outcome}: ${doubtful.message}`);
      }),
    );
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
