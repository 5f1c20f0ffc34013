import type { StopRequest } from "../../../schemas/run.ts";
import { unlessDiskFails } from "../../../src/base/disk-failure.ts";
import { processState } from "../../../src/base/process-identity.ts";
import type { RunFolder } from "../../../src/runs/store/folder.ts";
import { signalGroups } from "../../../src/supervisor/takeover.ts";

/** Asks a run of this machine to stop. If its supervisor `isTold` already, a failed write is ignored. */
export function stopHere(run: RunFolder, request: StopRequest, isTold = false): void {
  const attempt = run.latestAttempt();
  const exit = run.exit(attempt);
  if (exit && !exit.next) return;
  if (isTold) unlessDiskFails(() => run.requestStop(attempt, request));
  else run.requestStop(attempt, request);
  const owner = run.owner(attempt);
  if (!owner?.workers) return;
  // The supervisor may be suspended, stuck or gone.
  if (request.force) signalGroups(owner.workers, "SIGKILL");
  else if (processState(owner) !== "running") signalGroups(owner.workers, "SIGTERM");
}
