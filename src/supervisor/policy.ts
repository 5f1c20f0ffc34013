import { toSeconds } from "../../schemas/duration.ts";
import { DEFAULT_GRACE_SECONDS, DEFAULT_MAX_REQUEUES, type LauncherSettings } from "../../schemas/launcher.ts";
import type { Policy } from "./protocol.ts";

/** What a plan asks of its supervisor. A launcher lays its cluster's settings over this. */
export function policyFrom(launcher: LauncherSettings): Policy {
  const { grace, max_restarts, max_requeues, max_retries, stall_timeout, start_timeout } = launcher;
  return {
    graceSeconds: toSeconds(grace ?? DEFAULT_GRACE_SECONDS),
    maxRestarts: max_restarts,
    maxRequeues: max_requeues ?? DEFAULT_MAX_REQUEUES,
    maxRetries: max_retries ?? 0,
    stallTimeout: stall_timeout === undefined || stall_timeout === "auto" ? stall_timeout : toSeconds(stall_timeout),
    startTimeout: start_timeout === undefined ? undefined : toSeconds(start_timeout),
  };
}
