import type { Command } from "commander";
import { describeRuns, type Launchable, type Placement, startRuns } from "../../api/launch.ts";
import type { Session } from "../../api/session.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { print } from "../views/terminal.ts";
import { type WatchFlags, watchLaunched } from "../views/watch.ts";
import { collect } from "./collect.ts";
import { wholeNumber } from "./run-arguments.ts";
import { sharedHelp } from "./shared-help.ts";

export interface StartFlags extends WatchFlags {
  maxParallel?: number;
  dryRun?: boolean;
  skipPreflight?: boolean;
  queue?: boolean;
}

export type LaunchFlags = StartFlags & Placement;

/** The flags of every command that starts an attempt. */
export function withStartOptions(command: Command): Command {
  return command
    .option("--max-parallel <n>", "how many runs of a sweep, a search or a pipeline may run at once", wholeNumber(1))
    .option("--dry-run", sharedHelp.dryRun)
    .option("--skip-preflight", sharedHelp.skipPreflight)
    .option("--no-queue", "start at once, without waiting in the machine's GPU queue")
    .option("--detach", sharedHelp.detach)
    .option("--json", sharedHelp.json);
}

/** The flags of every command that makes new runs. */
export function withLaunchOptions(command: Command): Command {
  return withStartOptions(command)
    .option("--on <cluster>", sharedHelp.on)
    .option("--after <run>", "start only after this run or sweep has succeeded; may be repeated", collect)
    .option("--run-dir <dir>", "use this as the run folder, or as the folder that holds a sweep's runs");
}

/** Makes new runs of these plans, as the flags say. */
export async function launchWithFlags(session: Session, what: Launchable, flags: LaunchFlags): Promise<RunFolder[]> {
  if (flags.dryRun) {
    printDryRun(await describeRuns(session, what, flags), flags);
    return [];
  }
  const started = await startRuns(session, what, flags);
  await watchLaunched(started, flags).finally(() => started.launcher.close());
  return started.runs;
}

export function printDryRun(text: string, { json }: StartFlags): void {
  print(json ? JSON.stringify({ script: text }) : text.trimEnd());
}
