import { setTimeout as sleep } from "node:timers/promises";
import { markers, type ProcessIdentity } from "../../schemas/run.ts";
import { isAlive } from "../base/process-identity.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { isBeating } from "../runs/store/heartbeat.ts";

const PATIENCE_MILLISECONDS = 90_000;

/**
 * Sees that nothing of an earlier attempt still writes to the run folder. A supervisor kills its workers as soon as it
 * sees a later attempt's folder, and a worker that has lost its supervisor ends at its next report.
 */
export async function shutOutPredecessors(run: RunFolder, attempt: number): Promise<void> {
  // The attempt just before this one may have died before it had shut out its own predecessor.
  await Promise.all(Array.from({ length: attempt }, (_, previous) => shutOut(run, previous)));
}

async function shutOut(run: RunFolder, previous: number): Promise<void> {
  if (!run.hasMarker(previous, "heartbeat")) return;
  // One that was cancelled as it waited for its turn will never begin, although its launch goes on.
  if (!run.hasMarker(previous, "begun") && run.stopRequest(previous)) return;
  const owner = run.owner(previous);
  signalGroups(owner?.workers ?? [], "SIGKILL");
  const deadline = performance.now() + PATIENCE_MILLISECONDS;
  const isStillThere = async (): Promise<boolean> =>
    run.hasMarker(previous, "heartbeat") &&
    (!owner || isAlive(owner) !== false) &&
    (await isBeating(run.attemptPath(previous, markers.heartbeat)));
  while ((await isStillThere()) || owner?.workers?.some(isAlive)) {
    if (performance.now() > deadline)
      throw new Error(
        `attempt ${previous} is still running, and could not be ended. End its processes, then resume the run`,
      );
    await sleep(100);
  }
}

/** Signals the process groups of those of these leaders that can be seen to live. */
export function signalGroups(leaders: readonly ProcessIdentity[], signal: NodeJS.Signals): void {
  for (const leader of leaders.filter(isAlive)) {
    try {
      process.kill(-leader.pid, signal);
    } catch {
      // It has just ended, or it is another user's.
    }
  }
}
