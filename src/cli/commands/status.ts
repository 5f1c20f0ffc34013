import type { Command } from "commander";
import { isRecipeError } from "../../base/errors.ts";
import { fetchStatuses } from "../../runs/judging/follow.ts";
import { listCheckpoints } from "../../training/checkpoints.ts";
import { onlyRun, type RunSession, withRunArgument, withRuns, withTrustOption } from "../args/run-arguments.ts";
import { statusJson, statusText } from "../views/status-view.ts";
import { dialog, print } from "../views/terminal.ts";
import { isPipelineSession } from "../../api/pipeline/status.ts";
import { printPipeline, watchPipeline } from "../views/watch-pipeline.ts";
import { watch } from "../views/watch.ts";

export function define(command: Command): void {
  withTrustOption(withRunArgument(command))
    .option("-f, --follow", "follow it to its end, and exit as `run` would")
    .option("--json", "print the status as JSON")
    .action((name: string, flags: { follow?: boolean; json?: boolean; trust?: boolean }) =>
      withRuns(name, flags, async (session) => {
        if (isPipelineSession(session)) return void (await (flags.follow ? watchPipeline : printPipeline)(session, flags));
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
