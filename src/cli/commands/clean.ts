import type { Command } from "commander";
import { openLauncher, openRunLauncher, type Session } from "../../../launchers/registry.ts";
import { type RunFilters, surveyRuns } from "../../api/list.ts";
import { UsageError } from "../../base/errors.ts";
import { shortPath } from "../../base/short-path.ts";
import { formatBytes } from "../../base/units.ts";
import { isLive } from "../../runs/judging/follow.ts";
import type { Launcher } from "../../runs/launcher.ts";
import { type Removal, removalOfCheckpoints, removalOfRun, unusedSnapshots } from "../../runs/store/clean.ts";
import { findRuns } from "../../runs/store/find.ts";
import { openSession } from "../args/run-arguments.ts";
import { withRunFilters } from "../args/run-list.ts";
import { table } from "../views/table.ts";
import { dialog, print } from "../views/terminal.ts";

interface Flags extends RunFilters {
  checkpoints?: boolean;
  yes?: boolean;
  dryRun?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  withRunFilters(
    command.argument("[runs...]", "runs or sweeps. With none and no filter, only unused code snapshots go"),
  )
    .option("--checkpoints", "remove only the runs' checkpoints")
    .option("-y, --yes", "do not ask first")
    .option("--dry-run", "only show what would be removed")
    .option("--json", "print the list as JSON")
    .action(async (names: string[], flags: Flags) => {
      const launchers = new Map<string, Launcher>();
      try {
        await clean(await findRemovals(names, flags, await openSession(), launchers), flags);
      } finally {
        for (const launcher of launchers.values()) await launcher.close();
      }
    });
}

async function findRemovals(
  names: string[],
  flags: Flags,
  session: Session,
  launchers: Map<string, Launcher>,
): Promise<Removal[]> {
  const { workspace } = session;
  const chosen = [flags.state, flags.recipe, flags.sweep, flags.since, flags.olderThan].some(
    (filter) => filter !== undefined,
  );
  if (flags.checkpoints && !chosen && names.length === 0) {
    throw new UsageError("Whose checkpoints? Name runs, or choose them with a filter such as --older-than 30d.");
  }
  const among = chosen && names.length === 0 ? undefined : names.flatMap((name) => findRuns(workspace, name).runs);
  const removals: Removal[] = [];
  for (const { run, status } of await surveyRuns(session, flags, { connect: true, among })) {
    if (isLive(status.state) || status.state === "unknown") {
      dialog.notice(
        `Keeping ${run.id}: it ${status.state === "unknown" ? "may still be running" : `is ${status.state}`}.`,
      );
      continue;
    }
    const { place } = run.record.launcher;
    const launcher = launchers.get(place) ?? (await openRunLauncher(run, session));
    launchers.set(place, launcher);
    const removal = await (flags.checkpoints ? removalOfCheckpoints : removalOfRun)(run, status.attempt, launcher);
    if (removal) removals.push(removal);
  }
  if (flags.checkpoints) return removals;
  if (flags.on !== undefined && !launchers.has(flags.on))
    launchers.set(flags.on, await openLauncher(flags.on, session));
  return [...removals, ...(await unusedSnapshots(workspace, removals, launchers))];
}

async function clean(removals: readonly Removal[], { yes, dryRun, json }: Flags): Promise<void> {
  const total = formatBytes(removals.reduce((sum, { bytes }) => sum + bytes, 0));
  const rows = removals.map(({ kind, path, bytes }) => [kind, formatBytes(bytes), shortPath(path)]);
  if (json) print(JSON.stringify(removals.map(({ kind, path, bytes }) => ({ kind, path, bytes }))));
  else if (rows.length > 0) print(table(rows));
  if (removals.length === 0)
    return dialog.notice("Nothing to remove. Name runs, or choose them with --older-than 30d.");
  if (dryRun) return dialog.notice(`That would free ${total}.`);
  if (!yes && !dialog.ask) throw new UsageError(`Nothing was removed. Add --yes to free these ${total}.`);
  if (!yes && !/^y/i.test((await dialog.ask?.(`Remove these ${total}? [y/N] `))?.trim() ?? "")) {
    return dialog.notice("Nothing was removed.");
  }
  let freed = 0;
  for (const removal of removals) {
    if (await removal.carryOut()) freed += removal.bytes;
    else dialog.notice(`Keeping ${shortPath(removal.path)}: it has been resumed meanwhile.`);
  }
  dialog.notice(`Freed ${formatBytes(freed)}.`);
}
