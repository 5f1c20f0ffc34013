import type { Command } from "commander";
import { EnvironmentError } from "../../base/errors.ts";
import { fetchStatuses, follow, isLive } from "../../runs/judging/follow.ts";
import { withRunArgument, withRuns } from "../args/run-arguments.ts";
import { statusJson, statusText } from "../views/status-view.ts";
import { dialog, print } from "../views/terminal.ts";

export function define(command: Command): void {
  withRunArgument(command)
    .option("--force", "kill it, without waiting for a checkpoint")
    .option("--json", "print the status as JSON")
    .action((name: string, { force = false, json }: { force?: boolean; json?: boolean }) =>
      withRuns(name, {}, async (session) => {
        const { runs, launcher, access } = session;
        const before = await fetchStatuses(runs, launcher, access);
        const live = runs.filter((_, index) => isLive(before[index]?.state ?? "unknown"));
        const doubtful = before.find(({ state }) => state === "unknown");
        if (live.length === 0 && doubtful) {
          throw new EnvironmentError(
            `${doubtful.id} was not cancelled, since its state is unknown: ${doubtful.message}`,
          );
        }
        if (live.length === 0) {
          dialog.notice("Nothing was running.");
        } else {
          await launcher.stop(live, { reason: "cancelled", message: "", force });
          dialog.progress(force ? "Killing it" : "Waiting for it to save and stop (--force kills it)");
          await follow(live, launcher, {
            ...access,
            // A restart may have slipped in between our look and our request.
            async onStatus(run, { state, attempt }) {
              if (isLive(state) && !run.stopRequest(attempt))
                await launcher.stop([run], { reason: "cancelled", message: "", force });
            },
          });
          dialog.progress(undefined);
        }
        const statuses = await fetchStatuses(runs, launcher, access);
        print(json ? statusJson(session, statuses) : statusText(session, statuses));
      }),
    );
}
