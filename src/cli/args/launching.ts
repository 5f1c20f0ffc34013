import type { Command } from "commander";
import { describeRuns, type Launchable, type Placement, startRuns } from "../../api/launch.ts";
import type { Session } from "../../api/session.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { print } from "../views/terminal.ts";
import { type WatchFlags, watchLaunched } from "../views/watch.ts";
import { wholeNumber } from "./run-arguments.ts";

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
    .option("--max-parallel <n>", "how many points of a sweep run at once", wholeNumber(1))
    .option("--dry-run", "print what would be run, and start nothing")
    .option("--skip-preflight", "start although the checks that come first would refuse")
    .option("--no-queue", "start at once, without waiting in the machine's GPU queue")
    .option("--detach", "return once it has started")
    .option("--json", "print the result as JSON");
}

/** The flags of every command that makes new runs. */
export function withLaunchOptions(command: Command): Command {
  return withStartOptions(command)
    .option("--on <cluster>", "run on a cluster of recipe.yaml")
    .option(
      "--after <run>",
      "start only once that run has succeeded; may be repeated",
      (name: string, earlier: string[] = []) => [...earlier, name],
    )
    .option("--run-dir <dir>", "use exactly this folder for the run");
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
