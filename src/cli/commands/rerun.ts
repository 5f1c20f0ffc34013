import type { Command } from "commander";
import { withChanges } from "../../api/rerun.ts";
import { UsageError } from "../../base/errors.ts";
import type { LaunchContext } from "../../runs/launch.ts";
import { driftSince } from "../../runs/resume/drift.ts";
import { findRuns } from "../../runs/store/find.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { type LaunchFlags, launchWithFlags, withLaunchOptions } from "../args/launching.ts";
import { overridesOf, withOverrides, withSweepOptions } from "../args/recipe-arguments.ts";
import { openSession, withRunArgument } from "../args/run-arguments.ts";
import { checkSearchParents } from "../args/run-search.ts";
import { sharedHelp } from "../args/shared-help.ts";
import { dialog } from "../views/terminal.ts";

interface Flags extends LaunchFlags {
  multirun?: boolean;
  zip?: string[];
  trust?: boolean;
}

export function define(command: Command): void {
  withLaunchOptions(withSweepOptions(withOverrides(withRunArgument(command, "a run or a sweep"))))
    .option("--trust", sharedHelp.trustCode)
    .action(async (name: string) => {
      const flags = command.opts<Flags>();
      if (flags.zip && !flags.multirun) throw new UsageError("--zip pairs the values of a sweep, so it needs -m.");
      const changes = {
        overrides: overridesOf(command),
        sweeps: flags.multirun ?? false,
        zip: flags.zip?.map((keys) => keys.split(",").map((key) => key.trim())),
      };
      const session = await openSession(flags);
      await checkSearchParents(session, flags.after);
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
      await launchWithFlags(session, { ...(await withChanges(session, found, changes)), announce }, flags);
    });
}
