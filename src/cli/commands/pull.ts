import { type Command, Option } from "commander";
import { UsageError } from "../../base/errors.ts";
import { formatBytes } from "../../base/units.ts";
import { fetchStatuses } from "../../runs/judging/follow.ts";
import type { PullRequest } from "../../runs/launcher.ts";
import { withRunArgument, withRuns } from "../args/run-arguments.ts";
import { print, printError } from "../views/terminal.ts";

export function define(command: Command): void {
  withRunArgument(command)
    .argument("[globs...]", "paths in the run folder or the job's working folder; without any, all but checkpoints")
    .addOption(new Option("--checkpoint <which>", "a checkpoint to bring").choices(["best", "last"]))
    .option("--json", "print the files as JSON")
    .action((name: string, globs: string[], flags: Pick<PullRequest, "checkpoint"> & { json?: boolean }) =>
      withRuns(name, {}, async ({ runs, launcher, access }) => {
        // Brings the attempts and their events, which the files pulled belong to.
        await fetchStatuses(runs, launcher, access);
        for (const run of runs) {
          try {
            if (!launcher.pull) throw new UsageError(`${run.id} ran on this machine. Its files are in ${run.dir}.`);
            const files = await launcher.pull(run, { globs, checkpoint: flags.checkpoint });
            const size = formatBytes(files.reduce((sum, file) => sum + file.size, 0));
            const count = `${files.length} file${files.length === 1 ? "" : "s"}`;
            print(
              flags.json ? JSON.stringify({ id: run.id, dir: run.dir, files }) : `${count} (${size}) in ${run.dir}`,
            );
          } catch (error) {
            // One point of a sweep that lacks the files does not keep the others' from coming.
            if (!(error instanceof UsageError)) throw error;
            printError(error.message);
            process.exitCode = error.exitCode;
          }
        }
      }),
    );
}
