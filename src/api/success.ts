import type { Status } from "../../schemas/run.ts";

/** Whether the work was done and every callback passed. Only such a run satisfies `after`. */
export function hasSucceeded({ state }: Status): boolean {
  return state === "succeeded";
}

/** Whether the run did all that was asked of it: it succeeded, or it stopped at the step that its plan named. */
export function endedAsPlanned(status: Status): boolean {
  return hasSucceeded(status) || (status.state === "stopped" && status.reason === "stop_on_step");
}

/** Whether a command that followed the run may exit 0. A pruned run was meant to end early. */
export function needsNothingMore(status: Status): boolean {
  return endedAsPlanned(status) || status.state === "pruned";
}

/** Whether `verify` finds nothing wrong so far. A run that is still going, or was stopped, may be sound. */
export function isSound({ state, checks }: Status): boolean {
  return !["failed", "cancelled", "unknown"].includes(state) && checks.every(({ result }) => result !== "failed");
}
