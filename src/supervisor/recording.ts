// The last part of an attempt's life: its end is recorded, and then the run goes on or the supervisor exits.
import { badNodes } from "./next-attempt.ts";
import type { Action, Ending, SchedulerView } from "./protocol.ts";
import { prepare } from "./running.ts";
import { isUsersStop, nextAttemptState, type State } from "./state.ts";
import { enter, retryLater, secondsInPhase, type Turn, WAIT_SECONDS } from "./turn.ts";

const MOST_WRITES = 3;
/** The pause after each doubles, so that together they outlast half a minute in which the scheduler loses requests. */
const MOST_REQUEUE_REQUESTS = 6;

export function record(turn: Turn, ending: Ending): void {
  turn.state.ending = ending;
  enter(turn, "recording", recordAction(turn.state));
}

export function recordAction({ ending, superseded }: State): Action {
  return { type: "record", ending: ending as Ending, replace: !superseded };
}

export function onRecorded(turn: Turn, failure: string | undefined): void {
  turn.state.isUnrecorded = failure !== undefined;
  if (failure !== undefined && ++turn.state.tries < MOST_WRITES) retryLater(turn.state);
  else afterRecording(turn);
}

/** What follows the exit record, also if that could not be written. */
export function afterRecording(turn: Turn): void {
  const { state } = turn;
  const { next, succeeded } = state.ending as Ending;
  const { scheduler } = state.policy;
  if (state.superseded) finish(turn);
  else if (next && isUsersStop(state.stop)) cancel(turn);
  else if (next && (next === "restart" || state.inherited || !scheduler)) enter(turn, "opening", { type: "open" });
  // The scheduler cancels the dependents of a job that it has timed out, even if the work was done by then.
  else if (next || (scheduler && succeeded && state.terminated)) enter(turn, "requeueing", { type: "ask" });
  else finish(turn);
}

export function onOpened(turn: Turn, failure: string | undefined): void {
  if (failure === undefined) {
    turn.state = nextAttemptState(turn.state);
    prepare(turn);
  } else if (turn.state.superseded) finish(turn);
  else giveUp(turn, `, and the next attempt could not be made: ${failure}`);
}

/**
 * Only the job's state in the scheduler shows whether a requeue worked, since the requeue kills the command that asks.
 */
export function onRequeueAnswer(turn: Turn, view: SchedulerView | undefined): void {
  const { state } = turn;
  const ending = state.ending as Ending;
  const { hasJustRequeued } = state;
  state.hasJustRequeued = false;
  state.view = view ?? state.view;
  const revive = view?.interruption === "timeout";
  if (state.superseded) finish(turn);
  else if (ending.next && (isUsersStop(state.stop) || view?.interruption === "cancelled")) cancel(turn);
  else if (!view && secondsInPhase(state) >= WAIT_SECONDS.requeue) {
    giveUp(turn, ", and the scheduler did not answer the request to requeue it");
  } else if (!view) retryLater(state, pauseAfter(hasJustRequeued ? state.tries : 1));
  else if (view.requeued || (ending.succeeded && !(revive && view.hasDependents && view.canRequeue))) finish(turn);
  // The scheduler is ending the job for a reason that only its accounting will show later.
  else if (state.tries > 0 && !view.running && !revive) finish(turn);
  else if (state.tries >= MOST_REQUEUE_REQUESTS || (state.tries > 0 && !view.canRequeue)) {
    giveUp(turn, ", and the scheduler would not requeue it");
  } else if (hasJustRequeued) retryLater(state, pauseAfter(state.tries));
  else {
    state.tries++;
    state.hasJustRequeued = true;
    const leavesNoTrace = state.isUnrecorded && state.startedAt === undefined && !state.inherited;
    turn.actions.push({ type: "requeue", revive, exclude: badNodes([...state.earlier, ending]), leavesNoTrace });
  }
}

function pauseAfter(requests: number): number {
  return WAIT_SECONDS.betweenTries * 2 ** (requests - 1);
}

function cancel(turn: Turn): void {
  const ending = turn.state.ending as Ending;
  const message = "cancelled before its next attempt";
  const outcome = { checks: [], warnings: [], ...ending.outcome, state: "cancelled" as const, message };
  record(turn, { ...ending, cause: "cancelled", message, next: undefined, outcome });
}

/** Rewrites an exit record that announced another attempt, so that it says that the run has failed. */
function giveUp(turn: Turn, reason: string): void {
  const ending = turn.state.ending as Ending;
  if (!ending.next) {
    finish(turn);
    return;
  }
  const message = (ending.outcome?.message ?? ending.message ?? "the attempt ended") + reason;
  const outcome = { checks: [], warnings: [], ...ending.outcome, state: "failed" as const, message };
  record(turn, { ...ending, ...(ending.cause !== "exited" && { message }), next: undefined, outcome });
}

function finish(turn: Turn): void {
  const { ending, view, superseded } = turn.state;
  const withdraw = Boolean(view?.requeued) && !ending?.next && !ending?.succeeded && !superseded;
  enter(turn, "done", { type: "finish", code: ending?.succeeded ? 0 : ending?.code || 1, withdraw });
}
