import { type Command, Option } from "commander";
import { EnvironmentError, isRecipeError, UsageError } from "../../base/errors.ts";
import { formatBytes } from "../../base/units.ts";
import { counted } from "../../base/wording.ts";
import { fetchStatuses } from "../../runs/judging/follow.ts";
import type { PulledFile, PullRequest } from "../../runs/launcher.ts";
import { withRunArgument, withRuns } from "../args/run-arguments.ts";
import { print, printError } from "../views/terminal.ts";

export function define(command: Command): void {
  withRunArgument(command)
    .argument(
      "[globs...]",
      "patterns of files in the run folder or the job's working folder; with none, everything except checkpoints",
    )
    .addOption(new Option("--checkpoint <which>", "copy this checkpoint").choices(["best", "last"]))
    .option("--json", "print the files as JSON")
    .action((name: string, globs: string[], flags: Pick<PullRequest, "checkpoint"> & { json?: boolean }) =>
      withRuns(name, {}, async ({ runs, launcher, access }) => {
        // Brings the attempts and their events, which the files pulled belong to.
        await fetchStatuses(runs, launcher, access);
        for (const run of runs) {
          try {
            if (!launcher.pull) throw new UsageError(`${run.id} ran on this machine. Its files are in ${run.dir}.`);
            const files = await launcher.pull(run, { globs, checkpoint: flags.checkpoint });
            print(flags.json ? JSON.stringify({ id: run.id, dir: run.dir, files }) : summary(files, run.dir));
          } catch (error) {
            // One point of a sweep that lacks the files, or has damaged ones, does not keep the others' from coming.
            if (!isRecipeError(error) || error instanceof EnvironmentError) throw error;
            printError(error.message);
            process.exitCode = error.exitCode;
          }
        }
      }),
    );
}

function summary(files: readonly PulledFile[], dir: string): string {
  const brought = files.filter((file) => file.brought);
  const size = formatBytes(brought.reduce((sum, file) => sum + file.size, 0));
  const known = files.length - brought.length;
  const rest = known > 0 ? `, which had ${counted(known, "other")} already` : "";
  return `${counted(brought.length, "file")} (${size}) brought to ${dir}${rest}`;
}
