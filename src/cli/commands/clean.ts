import type { Command } from "commander";
import { type CleanRequest, choosesRuns, type Removable } from "../../api/clean.ts";
import { UsageError } from "../../base/errors.ts";
import { shortPath } from "../../base/short-path.ts";
import { formatBytes } from "../../base/units.ts";
import { cleanWithSearches } from "../../search/clean.ts";
import { openSession } from "../args/run-arguments.ts";
import { withRunFilters } from "../args/run-list.ts";
import { table } from "../views/table.ts";
import { dialog, print } from "../views/terminal.ts";

interface Flags extends Omit<CleanRequest, "names"> {
  yes?: boolean;
  dryRun?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  withRunFilters(
    command.argument(
      "[runs...]",
      "runs, sweeps, searches or pipelines; with none and no filter, only unused code snapshots are removed",
    ),
  )
    .option("--checkpoints", "remove only the runs' checkpoints")
    .option("--force", "remove a run that you name even if its state is unknown")
    .option("-y, --yes", "do not ask for confirmation")
    .option("--dry-run", "print what would be removed, and remove nothing")
    .option("--json", "print the list as JSON")
    .action(async (names: string[], flags: Flags) => {
      const { freed, failed } = await cleanWithSearches(await openSession(), { ...flags, names }, (list) =>
        confirm(list, names, flags),
      );
      if (freed !== undefined) dialog.notice(`Freed ${formatBytes(freed)}.`);
      if (failed) process.exitCode = 3;
    });
}

async function confirm(removable: readonly Removable[], names: readonly string[], flags: Flags): Promise<boolean> {
  const { yes, dryRun, json } = flags;
  const total = formatBytes(removable.reduce((sum, { bytes }) => sum + bytes, 0));
  const rows = removable.map((item) => [item.kind, formatBytes(item.bytes), whereIs(item)]);
  if (json) print(JSON.stringify(removable));
  else if (rows.length > 0) print(table(rows));
  const decline = (message: string): false => {
    dialog.notice(message);
    return false;
  };
  if (removable.length === 0) return decline(nothingToRemove(names, flags));
  if (dryRun) return decline(`That would free ${total}.`);
  if (yes) return true;
  if (!dialog.ask) throw new UsageError(`Nothing was removed. Add --yes to free these ${total}.`);
  return /^y/i.test((await dialog.ask(`Remove these ${total}? [y/N] `)).trim()) || decline("Nothing was removed.");
}

function whereIs({ kind, path, cluster }: Removable): string {
  if (!cluster) return shortPath(path);
  const there = `${cluster.path} on ${cluster.name}`;
  return kind === "run" ? `${shortPath(path)}, and ${there}` : there;
}

function nothingToRemove(names: readonly string[], flags: Flags): string {
  if (flags.checkpoints) return "Nothing to remove: the folders of these runs hold no checkpoints that can be removed.";
  if (choosesRuns({ ...flags, names })) return "Nothing to remove.";
  return "Nothing to remove. Name runs, or choose them with --older-than 30d.";
}
