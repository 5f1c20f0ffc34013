import { setTimeout as sleep } from "node:timers/promises";
import { markers, type ProcessIdentity } from "../../schemas/run.ts";
import { isAlive } from "../base/process-identity.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { isBeating } from "../runs/store/heartbeat.ts";

const PATIENCE_MILLISECONDS = 90_000;

/**
 * Sees that nothing of the attempt before this one still writes to the run folder. Its supervisor kills its workers
 * as soon as it sees this attempt's folder, and a worker that has lost its supervisor ends at its next report.
 */
export async function shutOutPredecessor(run: RunFolder, attempt: number): Promise<void> {
  const previous = attempt - 1;
  if (previous < 0 || !run.hasMarker(previous, "heartbeat")) return;
  const owner = run.owner(previous);
  signalGroups(owner?.workers ?? [], "SIGKILL");
  const deadline = performance.now() + PATIENCE_MILLISECONDS;
  const isStillThere = async (): Promise<boolean> =>
    run.hasMarker(previous, "heartbeat") &&
    (!owner || isAlive(owner) !== false) &&
    (await isBeating(run.attemptPath(previous, markers.heartbeat)));
  while ((await isStillThere()) || owner?.workers?.some(isAlive)) {
    if (performance.now() > deadline) throw new Error(`attempt ${previous} is still running, and could not be ended`);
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
