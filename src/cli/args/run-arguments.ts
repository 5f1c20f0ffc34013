import type { Command } from "commander";
import { type RunSession, type Session, withLauncher } from "../../api/session.ts";
import { UsageError } from "../../base/errors.ts";
import * as library from "../../index.ts";
import { openWorkspace } from "../../project/settings.ts";
import { type Found, findRuns } from "../../runs/store/find.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { dialog } from "../views/terminal.ts";

export { wholeNumber } from "./whole-number.ts";
export type { RunSession };

export async function openSession({ trust }: { trust?: boolean } = {}): Promise<Session> {
  return { workspace: await openWorkspace(), dialog, access: { library, trust } };
}

/** `what` is the kinds of launch that the command takes. */
export function withRunArgument(command: Command, what = "a run, a sweep, a search or a pipeline"): Command {
  return command.argument("<run>", `${what}: its id, a unique prefix of the id, its folder, or \`latest\``);
}

export function withTrustOption(command: Command): Command {
  return command.option("--trust", "allow running the custom callbacks of a run that someone else launched");
}

/** Finds a run or a sweep and its launcher, for the time that `use` takes. */
export async function withRuns<T>(
  name: string,
  flags: { trust?: boolean },
  use: (session: RunSession) => Promise<T>,
): Promise<T> {
  const session = await openSession(flags);
  return withLauncher(session, findRuns(session.workspace, name), use);
}

/** For a command that cannot act on a whole sweep. */
export function onlyRun({ runs, sweep, pipeline }: Found): RunFolder {
  const first = runs[0] as RunFolder;
  if (runs.length === 1) return first;
  throw new UsageError(
    `${sweep} is a ${pipeline ? "pipeline" : "sweep"} of ${runs.length} runs. Name one of them, such as ${first.id}.`,
  );
}
