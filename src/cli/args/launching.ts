import type { Command } from "commander";
import { LocalLauncher } from "../../../launchers/local/launcher.ts";
import { openLauncher, openRunLauncher, type Session } from "../../../launchers/registry.ts";
import { UsageError } from "../../base/errors.ts";
import { fetchStatuses, isLive } from "../../runs/judging/follow.ts";
import { describeLaunch, type LaunchRequest, launchRuns } from "../../runs/launch.ts";
import type { Launcher } from "../../runs/launcher.ts";
import { findRuns } from "../../runs/store/find.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { print } from "../views/terminal.ts";
import { type WatchFlags, watchLaunched } from "../views/watch.ts";
import { wholeNumber } from "./run-arguments.ts";

export interface StartFlags extends WatchFlags {
  maxParallel?: number;
  dryRun?: boolean;
}

export interface LaunchFlags extends StartFlags {
  on?: string;
  after?: string;
  runDir?: string;
}

/** The flags of every command that starts an attempt. */
export function withStartOptions(command: Command): Command {
  return command
    .option("--max-parallel <n>", "how many points of a sweep run at once", wholeNumber(1))
    .option("--dry-run", "print what would be run, and start nothing")
    .option("--detach", "return once it has started")
    .option("--json", "print the result as JSON");
}

/** The flags of every command that makes new runs. */
export function withLaunchOptions(command: Command): Command {
  return withStartOptions(command)
    .option("--on <cluster>", "run on a cluster of recipe.yaml")
    .option("--after <run>", "start only once that run has succeeded")
    .option("--run-dir <dir>", "use exactly this folder for the run");
}

/** Makes new runs of these plans, as the flags say. */
export async function launchWithFlags(
  session: Session,
  request: LaunchRequest,
  flags: LaunchFlags,
  first?: (launcher: Launcher) => Promise<void>,
): Promise<RunFolder[]> {
  const launcher = await openLauncher(flags.on, session);
  try {
    await first?.(launcher);
    const context = { ...session, launcher };
    const { maxParallel, detach, runDir, dryRun } = flags;
    const parents = flags.after === undefined ? [] : findRuns(session.workspace, flags.after).runs;
    const inPlace = !detach && !request.snapshot && launcher instanceof LocalLauncher;
    const after = dryRun ? parents : await stillLive(parents, session);
    const full = { ...request, maxParallel, detach, runDir, inPlace, after };
    if (dryRun) {
      printDryRun(await describeLaunch(context, full), flags);
      return [];
    }
    const runs = await launchRuns(context, full);
    await watchLaunched({ ...context, runs, sweep: runs[0]?.record.sweep?.id }, flags);
    return runs;
  } finally {
    await launcher.close();
  }
}

export function printDryRun(text: string, { json }: StartFlags): void {
  print(json ? JSON.stringify({ script: text }) : text.trimEnd());
}

/** The parents that are yet to be waited for. One that has ended badly is refused at once. */
async function stillLive(parents: readonly RunFolder[], session: Session): Promise<RunFolder[]> {
  if (!parents[0]) return [];
  const launcher = await openRunLauncher(parents[0], session);
  const statuses = await fetchStatuses(parents, launcher, session.access).finally(() => launcher.close());
  const failed = statuses.find(({ state }) => !isLive(state) && state !== "succeeded");
  if (failed)
    throw new UsageError(`--after ${failed.id}: that run has not succeeded (${failed.state}: ${failed.message}).`);
  return parents.filter((_, index) => statuses[index]?.state !== "succeeded");
}
