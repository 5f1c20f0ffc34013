import type { StopRequest } from "../../schemas/run.ts";
import type { AttemptFacts, Ending, Policy, SchedulerView, WorkerExit } from "./protocol.ts";
import { freshWatchdog, type Watchdog } from "./watchdog.ts";

/** In the order in which an attempt goes through them. */
export type Phase =
  | "finding"
  | "preparing"
  | "running"
  | "gathering"
  | "asking"
  | "judging"
  | "recording"
  | "opening"
  | "requeueing"
  | "done";

/** All that the supervisor of one job knows. The fields from `watchdog` on begin afresh with each attempt. */
export interface State {
  readonly policy: Policy;
  phase: Phase;
  /** Seconds for which this supervisor has been awake. */
  clock: number;
  phaseBegan: number;
  /** How this job's earlier attempts ended, oldest first. */
  earlier: readonly Ending[];
  stop?: StopRequest;
  warned?: boolean;
  terminated?: boolean;
  orphaned?: boolean;
  superseded?: boolean;

  watchdog: Watchdog;
  /** The attempt ran in an earlier allocation of this job, which has ended. */
  inherited?: boolean;
  /** When the workers were started, and when the last was gone. */
  startedAt?: number;
  endedAt?: number;
  killAt?: number;
  killedAt?: number;
  /** The first worker that failed, or else one that saved and stopped. */
  exit?: WorkerExit;
  /** Why no worker started, or why their end is not known. */
  obstacle?: { cause: Ending["cause"]; message: string };
  evidence?: AttemptFacts;
  view?: SchedulerView;
  /** TERM came while the scheduler was being asked, so its answer may be from before the job began to end. */
  isAnswerStale?: boolean;
  /** The scheduler's next answer shows whether a request to requeue has worked. */
  hasJustRequeued?: boolean;
  ending?: Ending;
  /** The ending could not be written. */
  isUnrecorded?: boolean;
  /** When to try the phase's action again, and how often it has been tried. */
  retryAt?: number;
  tries: number;
}

export function initialState(policy: Policy): State {
  return { policy, phase: "finding", clock: 0, phaseBegan: 0, earlier: [], watchdog: freshWatchdog, tries: 0 };
}

/** The state in which the attempt after this one begins. */
export function nextAttemptState(state: State): State {
  const { policy, clock, earlier, ending, stop, warned, terminated, orphaned } = state;
  const carried = { clock, warned, terminated, orphaned, stop: isUsersStop(stop) ? stop : undefined };
  return { ...initialState(policy), ...carried, earlier: ending ? [...earlier, ending] : earlier };
}

/** Whether a person or their search asked for the stop, so that the run must not go on by itself. */
export function isUsersStop(stop: StopRequest | undefined): boolean {
  return stop?.reason === "cancelled" || stop?.reason === "interrupted" || stop?.reason === "pruned";
}
