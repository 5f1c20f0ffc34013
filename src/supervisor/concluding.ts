// The second part of an attempt's life: the workers are gone, and the supervisor works out why and with what result.
import type { Outcome } from "../../schemas/run.ts";
import { explainEnding, isWorkDone } from "./ending.ts";
import { decideNext } from "./next-attempt.ts";
import type { AttemptFacts, Ending, SchedulerView } from "./protocol.ts";
import { record } from "./recording.ts";
import { stop } from "./running.ts";
import { isUsersStop } from "./state.ts";
import { enter, retryLater, secondsInPhase, type Turn, WAIT_SECONDS } from "./turn.ts";

export function onGathered(turn: Turn, evidence: AttemptFacts): void {
  const { state } = turn;
  state.evidence = evidence;
  if (evidence.failedCallback) stop(turn, { reason: "callback", message: evidence.failedCallback, force: true });
  const needsCause = state.policy.scheduler && !state.inherited && !isWorkDone(state);
  if (needsCause) enter(turn, "asking", { type: "ask" });
  else judge(turn);
}

export function onCause(turn: Turn, view: SchedulerView | undefined): void {
  const { state } = turn;
  const patience = state.terminated || state.stop ? WAIT_SECONDS.terminated : WAIT_SECONDS.cause;
  if (state.isAnswerStale && view && !view.interruption) {
    state.isAnswerStale = false;
    enter(turn, "asking", { type: "ask" });
  } else if (!view && secondsInPhase(state) < patience) {
    retryLater(state);
  } else {
    state.view = view;
    judge(turn);
  }
}

/** A callback that never returns must not hold the allocation for ever. */
export function watchCallbacks(turn: Turn): void {
  const { state } = turn;
  const isCancelled = isUsersStop(state.stop);
  // An attempt that has taken over the run waits for this supervisor to exit.
  const isHurried = state.orphaned || state.superseded || (isCancelled && state.stop?.force);
  const limit = isHurried ? WAIT_SECONDS.hurriedCallbacks : WAIT_SECONDS.callbacks;
  if (secondsInPhase(state) < limit) return;
  state.ending ??= explainEnding(state);
  const message = `a callback had not returned ${limit} s after the workers ended`;
  onJudged(turn, { state: isCancelled ? "cancelled" : "failed", message, checks: [], warnings: [] });
}

export function onJudged(turn: Turn, judged: Outcome): void {
  const { state } = turn;
  const ending = state.ending as Ending;
  const { next, refusal = "" } = state.evidence ? decideNext(state, ending) : {};
  const isDiskToBlame = judged.state === "failed" && state.evidence?.diskFull && !/space|full/.test(judged.message);
  const advice = isDiskToBlame ? ". The disk that holds the run is full: free some space, then resume it" : "";
  const outcome = { ...judged, message: judged.message + refusal + advice };
  const message = ending.cause === "exited" ? ending.message : outcome.message;
  record(turn, { ...ending, message, next, outcome, succeeded: outcome.state === "succeeded" });
}

function judge(turn: Turn): void {
  const ending = explainEnding(turn.state);
  turn.state.ending = ending;
  enter(turn, "judging", { type: "judge", ending });
}
