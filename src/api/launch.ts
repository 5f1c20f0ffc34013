import { openLauncher } from "../../launchers/registry.ts";
import { warnOfUnsetSecrets } from "../runs/audience.ts";
import { describeLaunch, type LaunchContext, type LaunchRequest, launchRuns } from "../runs/launch.ts";
import { checkHydraPlacement, hydraParallelism } from "./hydra-placement.ts";
import { findParents, parentsToAwait } from "./parents.ts";
import type { RunSession, Session } from "./session.ts";

/** What the new runs are made of. */
export interface Launchable
  extends Pick<LaunchRequest, "plans" | "varied" | "rankBy" | "snapshot" | "callbackCode" | "onCreated" | "stages"> {
  /** The place to take if the caller names none. */
  defaultPlace?: string;
  /** Called once the launcher is open, before anything is checked or made. */
  announce?(context: LaunchContext): Promise<void>;
}

/** Where and when the new runs start. */
export interface Placement
  extends Pick<LaunchRequest, "runDir" | "detach" | "maxParallel" | "skipPreflight" | "queue"> {
  on?: string;
  /** The names of runs or sweeps that must succeed first. */
  after?: readonly string[];
}

/** Makes new runs and starts them. The caller closes the launcher that it gets. */
export async function startRuns(session: Session, what: Launchable, placement: Placement): Promise<RunSession> {
  const context = { ...session, launcher: await openLauncher(placement.on ?? what.defaultPlace, session) };
  try {
    const runs = await launchRuns(context, await prepare(context, what, placement, false));
    return { ...context, runs, sweep: runs[0]?.record.sweep?.id };
  } catch (error) {
    await context.launcher.close();
    throw error;
  }
}

/** The commands or scripts that `startRuns` would carry out. */
export async function describeRuns(session: Session, what: Launchable, placement: Placement): Promise<string> {
  const context = { ...session, launcher: await openLauncher(placement.on ?? what.defaultPlace, session) };
  try {
    return await describeLaunch(context, await prepare(context, what, placement, true));
  } finally {
    await context.launcher.close();
  }
}

async function prepare(
  context: LaunchContext & Session,
  { announce, defaultPlace, ...contents }: Launchable,
  { on, runDir, detach, maxParallel, skipPreflight, queue, after = [] }: Placement,
  dryRun: boolean,
): Promise<LaunchRequest> {
  checkHydraPlacement(context.workspace, contents.plans, on ?? defaultPlace);
  await announce?.(context);
  warnOfUnsetSecrets(context.workspace, context.dialog);
  const parents = [...findParents(context, after), ...(contents.stages?.values() ?? [])];
  return {
    ...contents,
    runDir,
    detach,
    // This machine runs one point at a time unless it is told otherwise, which is within any limit.
    maxParallel: maxParallel ?? (context.launcher.canRunInPlace ? undefined : hydraParallelism(contents.plans)),
    skipPreflight,
    queue,
    parents,
    after: await parentsToAwait(context, parents, dryRun),
  };
}
