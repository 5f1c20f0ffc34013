import type { Command } from "commander";
import type { Status } from "../../../schemas/run.ts";
import { waitForRuns } from "../../api/follow.ts";
import { isPipelineSession } from "../../api/pipeline/status.ts";
import { endedAsPlanned } from "../../api/success.ts";
import { isRecipeError, UsageError } from "../../base/errors.ts";
import { fetchStatuses } from "../../runs/judging/follow.ts";
import { listCheckpoints } from "../../training/checkpoints.ts";
import { collect } from "../args/recipe-arguments.ts";
import { onlyRun, type RunSession, withRunArgument, withRuns, withTrustOption } from "../args/run-arguments.ts";
import { groupedView } from "../views/grouped-view.ts";
import { statusJson, statusText } from "../views/status-view.ts";
import { dialog, print } from "../views/terminal.ts";
import { watch } from "../views/watch.ts";
import { printPipeline, watchPipeline } from "../views/watch-pipeline.ts";

export function define(command: Command): void {
  withTrustOption(withRunArgument(command))
    .option("-f, --follow", "follow it to its end, and exit as `run` would")
    .option("--over <swept-key>", "average a sweep's points over this key, such as seed; may be repeated", collect)
    .option("--json", "print the status as JSON")
    .action((name: string, flags: { follow?: boolean; json?: boolean; trust?: boolean; over?: string[] }) =>
      withRuns(name, flags, async (session) => {
        if (flags.over) return printGrouped(session, flags.over, flags);
        if (isPipelineSession(session))
          return void (await (flags.follow ? watchPipeline : printPipeline)(session, flags));
        if (flags.follow) return watch(session, flags);
        const statuses = await fetchStatuses(session.runs, session.launcher, session.access);
        const checkpoints = session.sweep === undefined ? await checkpointsOf(session) : [];
        const listed = checkpoints.map(({ name, step, bytes, defect }) => ({ name, step, bytes, defect }));
        print(
          flags.json
            ? statusJson(session, statuses, { checkpoints: listed })
            : statusText(session, statuses, checkpoints),
        );
      }),
    );
}

async function printGrouped(
  session: RunSession,
  over: string[],
  flags: { follow?: boolean; json?: boolean },
): Promise<void> {
  const { runs, launcher, access } = session;
  if (!runs[0]?.record.sweep) throw new UsageError("--over averages the points of a sweep, and this is none.");
  const statuses = await (flags.follow ? waitForRuns(session) : fetchStatuses(runs, launcher, access));
  const listed = runs.map((run, index) => ({ run, status: statuses[index] as Status }));
  print(groupedView(listed, over, { format: flags.json ? "json" : "table" }));
  if (flags.follow) process.exitCode = Number(!statuses.every(endedAsPlanned));
}

/** The status of a run that has ended is known without its cluster, so a failure to reach that only warns. */
async function checkpointsOf(session: RunSession): ReturnType<typeof listCheckpoints> {
  try {
    const { host, dir } = await session.launcher.home(onlyRun(session));
    return await listCheckpoints(host, dir);
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    dialog.notice(`warning: the checkpoints could not be listed: ${error.message}`);
    return [];
  }
}
