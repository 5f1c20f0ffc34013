import { existsSync } from "node:fs";
import type { ExitRecord } from "../../schemas/run.ts";
import { isAlive } from "../../src/base/process-identity.ts";
import type { JobState } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";

export const cancelledEarly = (message = "cancelled before it started"): ExitRecord => ({
  code: 1,
  time: Date.now() / 1000,
  cause: "cancelled",
  message,
});

export const lost = (message: string): ExitRecord => ({ code: 1, time: Date.now() / 1000, cause: "lost", message });

/** The state of a local run that some other process supervises, or did. */
export function jobState(run: RunFolder): JobState {
  const attempt = run.latestAttempt();
  const owner = run.owner(attempt);
  // In this order: an owner that is seen dead has written all that it ever will.
  const alive = owner ? isAlive(owner) : false;
  if (run.exit(attempt)) return { phase: "ended" };
  if (alive === undefined) return { phase: "unknown", detail: `it was started on ${owner?.host}; ask there` };
  const asked = run.stopRequest(attempt) !== undefined;
  const begun = existsSync(run.attemptPath(attempt, "logs"));
  if (asked && !begun) return { phase: "ended", exit: cancelledEarly() };
  if (alive) return { phase: begun ? "running" : "pending" };
  return { phase: "ended", exit: lost(`the launcher was killed before the workers ${begun ? "ended" : "started"}`) };
}
