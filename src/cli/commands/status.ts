import type { Command } from "commander";
import type { Status } from "../../../schemas/run.ts";
import { waitForRuns } from "../../api/follow.ts";
import { isPipelineSession, pipelineStatus } from "../../api/pipeline/status.ts";
import { withLauncher } from "../../api/session.ts";
import { needsNothingMore } from "../../api/success.ts";
import { readUndelivered } from "../../api/undelivered.ts";
import { isRecipeError, UsageError } from "../../base/errors.ts";
import { fetchStatuses } from "../../runs/judging/follow.ts";
import { findRuns } from "../../runs/store/find.ts";
import { findSearch } from "../../search/folder.ts";
import { searchStatus, withSearch } from "../../search/session.ts";
import { listCheckpoints } from "../../training/checkpoints.ts";
import { collect } from "../args/collect.ts";
import { onlyRun, openSession, type RunSession, withRunArgument, withTrustOption } from "../args/run-arguments.ts";
import { sharedHelp } from "../args/shared-help.ts";
import { groupedView } from "../views/grouped-view.ts";
import { statusJson, statusText } from "../views/status-view.ts";
import { dialog, print } from "../views/terminal.ts";
import { printWarnings } from "../views/warnings.ts";
import { watch } from "../views/watch.ts";
import { printPipeline, watchPipeline } from "../views/watch-pipeline.ts";
import { printSearch, watchSearch } from "../views/watch-search.ts";

export function define(command: Command): void {
  withTrustOption(withRunArgument(command))
    .option("-f, --follow", "show its progress until it ends, and exit as `recipe run` would")
    .option("--over <swept-key>", sharedHelp.over, collect)
    .option("--json", "print the status as JSON")
    .action(async (name: string, flags: { follow?: boolean; json?: boolean; trust?: boolean; over?: string[] }) => {
      const opened = await openSession(flags);
      const search = flags.over ? undefined : findSearch(opened.workspace, name);
      if (search) {
        return withSearch(opened, search, async (open) => {
          if (flags.follow) return watchSearch(open, flags);
          const status = await searchStatus(open);
          printSearch(open, status, flags);
          printWarnings(await readUndelivered(status.trials, status.statuses), flags);
        });
      }
      await withLauncher(opened, findRuns(opened.workspace, name), async (session) => {
        if (flags.over) return printGrouped(session, flags.over, flags);
        if (flags.follow) return isPipelineSession(session) ? watchPipeline(session, flags) : watch(session, flags);
        const recorded = await fetchStatuses(session.runs, session.launcher, session.access);
        const undelivered = await readUndelivered(session, recorded);
        if (isPipelineSession(session)) {
          await printPipeline(session, flags, pipelineStatus(session, recorded));
          return printWarnings(undelivered, flags);
        }
        const statuses = recorded.map((one, at) => ({ ...one, warnings: one.warnings.concat(undelivered[at] ?? []) }));
        const checkpoints = session.sweep === undefined ? await checkpointsOf(session) : [];
        const listed = checkpoints.map(({ name, step, bytes, defect }) => ({ name, step, bytes, defect }));
        print(
          flags.json
            ? statusJson(session, statuses, { checkpoints: listed })
            : statusText(session, statuses, checkpoints),
        );
        if (session.sweep !== undefined && !flags.json) printWarnings(undelivered, flags);
      });
    });
}

async function printGrouped(
  session: RunSession,
  over: string[],
  flags: { follow?: boolean; json?: boolean },
): Promise<void> {
  const { runs, launcher, access } = session;
  if (!runs[0]?.record.sweep)
    throw new UsageError(
      "--over averages the points of a sweep, and this is not a sweep. Name one, or leave --over out.",
    );
  const statuses = await (flags.follow ? waitForRuns(session) : fetchStatuses(runs, launcher, access));
  const listed = runs.map((run, index) => ({ run, status: statuses[index] as Status }));
  print(groupedView(listed, over, { format: flags.json ? "json" : "table" }));
  if (flags.follow) process.exitCode = Number(!statuses.every(needsNothingMore));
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
