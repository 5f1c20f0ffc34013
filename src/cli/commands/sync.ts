import type { Command } from "commander";
import { withLauncher } from "../../api/session.ts";
import { type Synced, syncRuns } from "../../api/sync.ts";
import { TRACKER_NAMES } from "../../audience/trackers/files.ts";
import { counted } from "../../base/wording.ts";
import { findRuns } from "../../runs/store/find.ts";
import { findSearch } from "../../search/folder.ts";
import { lookAtSearch, withSearch } from "../../search/session.ts";
import { openSession, withRunArgument } from "../args/run-arguments.ts";
import { dialog, print, printError } from "../views/terminal.ts";

export function define(command: Command): void {
  withRunArgument(command)
    .option("--json", "print what was sent as JSON")
    .action(async (name: string, { json }: { json?: boolean }) => {
      const opened = await openSession();
      const search = findSearch(opened.workspace, name);
      // A cluster may have started trials of which this machine has yet to hear.
      if (search) await withSearch(opened, search, lookAtSearch);
      await withLauncher(opened, findRuns(opened.workspace, name), async (session) => {
        const all: Synced[] = [];
        for await (const synced of syncRuns(session)) {
          all.push(synced);
          if (synced.damage) dialog.notice(`warning: ${synced.damage}, so that line was not sent.`);
          if (synced.error)
            printError(`${synced.id} was not sent to ${TRACKER_NAMES[synced.tracker]}. ${synced.error}`);
          else if (!json) print(lineOf(synced));
        }
        if (json) print(JSON.stringify(all, null, 2));
        if (all.some(({ error }) => error)) process.exitCode = 3;
      });
    });
}

function lineOf({ id, tracker, sent, skipped }: Synced): string {
  const name = TRACKER_NAMES[tracker];
  if (skipped) return `${id} was not sent to ${name}, because ${skipped}.`;
  return `${id} is up to date in ${name}, which lacked ${sent > 0 ? counted(sent, "value") : "no value"}.`;
}
