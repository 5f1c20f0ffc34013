import { onCause, onGathered, onJudged, watchCallbacks } from "./concluding.ts";
import type { Observation } from "./protocol.ts";
import { afterRecording, onOpened, onRecorded, onRequeueAnswer, recordAction } from "./recording.ts";
import {
  abort,
  gather,
  killAfter,
  onEvent,
  onPrepared,
  onSignal,
  onWorkerExit,
  onWorkersGone,
  prepare,
  stop,
  watchPreparation,
  watchWorkers,
} from "./running.ts";
import type { State } from "./state.ts";
import type { Turn } from "./turn.ts";

/**
 * The supervisor's whole logic. It reads no clock and no file, so a simulator can drive it through any fault.
 * An attempt's life goes through `running.ts`, `concluding.ts` and `recording.ts`, in that order.
 */
export function advance(state: State, observation: Observation): Turn {
  const turn: Turn = { state: { ...state }, actions: [] };
  if (state.phase !== "done") observe(turn, observation);
  return turn;
}

function observe(turn: Turn, observation: Observation): void {
  switch (observation.type) {
    case "time":
      onTime(turn, observation);
      break;
    case "event":
      onEvent(turn, observation);
      break;
    case "callback-failed":
      stop(turn, { reason: "callback", message: observation.message, force: true });
      break;
    case "request":
      stop(turn, observation.request);
      break;
    case "signal":
      onSignal(turn, observation.signal);
      break;
    case "orphaned":
      turn.state.orphaned = true;
      abort(turn);
      break;
    case "superseded":
      turn.state.superseded = true;
      killAfter(turn, 0);
      break;
    default:
      onAnswer(turn, observation);
  }
}

/** An answer that comes after its phase has been given up on is ignored. */
function onAnswer(turn: Turn, answer: Observation): void {
  const { phase } = turn.state;
  if (answer.type === "found" && phase === "finding") onFound(turn, answer);
  else if (answer.type === "prepared" && phase === "preparing") onPrepared(turn, answer.obstacle);
  else if (answer.type === "worker-exited" && phase === "running") onWorkerExit(turn, answer.exit);
  else if (answer.type === "workers-gone" && phase === "running") onWorkersGone(turn, answer);
  else if (answer.type === "gathered" && phase === "gathering") onGathered(turn, answer.evidence);
  else if (answer.type === "asked" && phase === "asking") onCause(turn, answer.view);
  else if (answer.type === "judged" && phase === "judging") onJudged(turn, answer.outcome);
  else if (answer.type === "recorded" && phase === "recording") onRecorded(turn, answer.failure);
  else if (answer.type === "opened" && phase === "opening") onOpened(turn, answer.failure);
  else if (answer.type === "asked" && phase === "requeueing") onRequeueAnswer(turn, answer.view);
}

function onFound(turn: Turn, { begun, exit, earlier, stop, killedBy }: Extract<Observation, { type: "found" }>): void {
  Object.assign(turn.state, { earlier, stop, inherited: begun, ending: exit });
  if (exit) afterRecording(turn);
  else if (!begun) prepare(turn);
  else gather(turn, killedBy ?? { cause: "lost", message: "the job was killed, or its node failed" });
}

function onTime(turn: Turn, { seconds, reading }: Extract<Observation, { type: "time" }>): void {
  const { state } = turn;
  state.clock += seconds;
  if (state.phase === "running") watchWorkers(turn, reading ? 0 : seconds);
  else if (state.phase === "preparing") watchPreparation(turn);
  else if (state.phase === "gathering" || state.phase === "judging") watchCallbacks(turn);
  else if (state.retryAt !== undefined && state.clock >= state.retryAt) {
    state.retryAt = undefined;
    turn.actions.push(state.phase === "recording" ? recordAction(state) : { type: "ask" });
  }
}
