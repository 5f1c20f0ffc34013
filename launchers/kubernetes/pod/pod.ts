import { appendFileSync, statSync } from "node:fs";
import { unlessDiskFails } from "../../../src/base/disk-failure.ts";
import { messageOf } from "../../../src/base/errors.ts";
import { formatDuration } from "../../../src/base/units.ts";
import type { RunFolder } from "../../../src/runs/store/folder.ts";
import type { WorkerExit } from "../../../src/supervisor/protocol.ts";
import { Workers } from "../../process/workers.ts";
import { ownAttempts } from "../../remote/job/own-attempts.ts";
import type { Start } from "./messages.ts";
import { type PodSettings, REPLACE } from "./settings.ts";

/** What a pod knows about itself and its run. */
export interface OwnPod {
  settings: PodSettings;
  run: RunFolder;
  /** Where the claim is mounted. */
  dir: string;
  job: string;
  index: number;
  /** Why its script could not get ready, if it could not. */
  failure: string | undefined;
  /** Aborts when Kubernetes sends TERM, as it does for an eviction and for any deletion. */
  eviction: AbortSignal;
  notice(message: string): void;
}

/** A sweep's runs share their settings, and a stale name may lead to the first pod of another of them. */
export const gangToken = ({ settings, job }: OwnPod): string => `${settings.token} ${job}`;

/** The code to exit with, if the run has ended or another Job has resumed it. A pod may be replaced just then. */
export function codeIfOver({ run, settings }: OwnPod): number | undefined {
  const attempts = ownAttempts(run, settings.submission);
  if (!attempts) return 1;
  const exit = run.exit(attempts.launch.attempt);
  return exit && !exit.next ? Number(!exit.succeeded) : undefined;
}

/**
 * Lets go of the GPUs when the other pods have not come, and gives the code to exit with. A run that has begun asks
 * again later, as often as it may be requeued. One that has not fails, since it may never fit.
 */
export function giveUpWaiting(pod: OwnPod, what: string): number {
  const { run, settings, index } = pod;
  const over = codeIfOver(pod);
  if (over !== undefined) return over;
  const attempt = run.latestAttempt();
  const message = `${what} within the cluster's placement_timeout, ${formatDuration(settings.placement_seconds)}`;
  pod.notice(message);
  const tally = run.attemptPath(attempt, `waits-of-pod-${index}`);
  const waits = unlessDiskFails(() => appendFileSync(tally, ".") ?? statSync(tally).size) ?? Number.POSITIVE_INFINITY;
  if (run.hasMarker(attempt, "begun") && waits <= settings.max_requeues) return REPLACE;
  const exit = {
    code: 1,
    time: Date.now() / 1000,
    cause: "lost" as const,
    message: `${message}, so the others released their GPUs`,
  };
  unlessDiskFails(() => run.setExit(attempt, exit));
  return 1;
}

/** Starts this pod's workers. If that fails, it reports a failed worker and returns undefined. */
export function startWorkers(pod: OwnPod, start: Start, onExit: (exit: WorkerExit) => void): Workers | undefined {
  const { run, index: nodeRank, settings } = pod;
  const { python, vars: clusterVars, cpus } = settings;
  try {
    const launch = { run, attempt: start.attempt, plan: run.plan(start.attempt) };
    return new Workers(launch, { ...start, python, clusterVars, cpus, nodeRank, concurrentRuns: 1 }, onExit);
  } catch (error) {
    onExit({ code: 1, message: `the workers of pod ${nodeRank} could not be started: ${messageOf(error)}` });
    return undefined;
  }
}
