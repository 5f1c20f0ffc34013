import type { Command } from "commander";
import { asFirstLaunched } from "../../api/rerun.ts";
import type { LaunchContext } from "../../runs/launch.ts";
import { driftSince } from "../../runs/resume/drift.ts";
import { findRuns } from "../../runs/store/find.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { type LaunchFlags, launchWithFlags, withLaunchOptions } from "../args/launching.ts";
import { openSession, withRunArgument } from "../args/run-arguments.ts";
import { dialog } from "../views/terminal.ts";

export function define(command: Command): void {
  withLaunchOptions(withRunArgument(command))
    .option("--trust", "run the code of a run that was found on a cluster")
    .action(async (name: string, flags: LaunchFlags & { trust?: boolean }) => {
      const session = await openSession(flags);
      const found = findRuns(session.workspace, name);
      const first = found.runs[0] as RunFolder;
      const announce = async (context: LaunchContext): Promise<void> => {
        const drift = await driftSince(first, context, session.access.library);
        dialog.notice(
          drift.length > 0
            ? [`Since ${first.id} was launched:`, ...drift].join("\n  ")
            : `Nothing has drifted since ${first.id}.`,
        );
      };
      await launchWithFlags(session, { ...(await asFirstLaunched(session, found)), announce }, flags);
    });
}
