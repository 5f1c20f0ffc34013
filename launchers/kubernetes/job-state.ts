import type { ExitRecord } from "../../schemas/run.ts";
import type { JobState } from "../../src/runs/launcher.ts";
import {
  endOf,
  isHeld,
  isRunning,
  type Job,
  LABELS,
  mayRun,
  type Pod,
  podFailure,
  type WarningEvent,
  whyNotRunning,
} from "./objects.ts";
import { REPLACED_ON } from "./pod/settings.ts";

/** All that is known about a run's Job. Kubernetes was asked before the run's files were read. */
export interface Sighting {
  name: string;
  job: Job | undefined;
  pods: readonly Pod[];
  warnings: readonly WarningEvent[];
  /** What a held Job waits for. Undefined if no driver or command is left that would start it. */
  heldFor: string | undefined;
  /** The latest attempt's exit record. */
  exit: ExitRecord | undefined;
  isBegun: boolean;
  isCancelled: boolean;
  /** The Job may never have been made. */
  mayBeUnsubmitted: boolean;
}

/** The run's exit record decides its state. Without one, Kubernetes tells whether the job can still write it. */
export function jobState(seen: Sighting): JobState {
  const { name, job, pods, exit, isBegun, heldFor } = seen;
  if (exit && !exit.next) return { phase: "ended", exit };
  const hasRunning = pods.some(isRunning);
  if (!job || endOf(job)) {
    return pods.some(mayRun) ? { phase: "running", detail: `the pods of the Job ${name} are ending` } : ended(seen);
  }
  if (isHeld(job)) {
    return heldFor === undefined
      ? lost("the command or driver that should have started it is no longer running")
      : pending(heldFor);
  }
  const why = whyNotRunning(job, pods, seen.warnings);
  if (why) return pending(why);
  if (hasRunning && isBegun && (exit?.next ?? "restart") === "restart")
    return { phase: "running", detail: `Job ${name}` };
  if (job.spec.suspend) {
    const queue = job.metadata.labels?.[LABELS.kueue];
    return pending(queue ? `waiting to be admitted by the queue ${queue}` : `the Job ${name} is suspended`);
  }
  return pending(isBegun ? `the Job ${name} is waiting for new pods` : `the pods of the Job ${name} are starting`);
}

function ended({ name, job, pods, exit, isBegun, isCancelled, mayBeUnsubmitted }: Sighting): JobState {
  if (isCancelled) {
    const message = isBegun ? undefined : "cancelled before it started";
    return { phase: "ended", exit: { code: 1, time: Date.now() / 1000, cause: "cancelled", message } };
  }
  if (!job && mayBeUnsubmitted && !isBegun) return lost("the job was never submitted");
  if (!job) {
    const before = exit?.cause === "lost" && exit.message ? `${exit.message}, and ` : "";
    return lost(
      `${before}the Job ${name} is gone: someone deleted it, or it failed and Kubernetes has since removed it`,
    );
  }
  const end = endOf(job);
  // A single failed pod exceeds the Job's backoff limit, and a pod that was deleted leaves no reason behind.
  const unexplained =
    end?.reason === "BackoffLimitExceeded"
      ? `a pod of the Job ${name} failed and was deleted, as happens when it is removed with no grace period`
      : `the Job ${name} has ended: ${end?.message}`;
  return lost(podFailure(pods, REPLACED_ON) ?? unexplained);
}

const pending = (detail: string): JobState => ({ phase: "pending", detail });

function lost(message: string): JobState {
  return { phase: "ended", exit: { code: 1, time: Date.now() / 1000, cause: "lost", message } };
}
