import type { Command } from "commander";
import { cancelRuns } from "../../api/cancel.ts";
import { EnvironmentError } from "../../base/errors.ts";
import { withRunArgument, withRuns } from "../args/run-arguments.ts";
import { statusJson, statusText } from "../views/status-view.ts";
import { print } from "../views/terminal.ts";

export function define(command: Command): void {
  withRunArgument(command)
    .option("--force", "kill it, without waiting for a checkpoint")
    .option("--json", "print the status as JSON")
    .action((name: string, flags: { force?: boolean; json?: boolean }) =>
      withRuns(name, {}, async (session) => {
        const statuses = await cancelRuns(session, flags);
        print(flags.json ? statusJson(session, statuses) : statusText(session, statuses));
        const doubtful = statuses.find(({ state }) => state === "unknown");
        if (!doubtful) return;
        const outcome = flags.force ? "was told to stop, but nothing shows that it has" : "may still be running";
        throw new EnvironmentError(`${doubtful.id} ${outcome}: ${doubtful.message}`);
      }),
    );
}
