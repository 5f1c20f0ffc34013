// The first part of an attempt's life: its workers are started, watched and ended.
import { STOPPED_EXIT_CODE, type StopRequest } from "../../schemas/run.ts";
import { count } from "./next-attempt.ts";
import type { Observation, WorkerExit, WorkerSignal } from "./protocol.ts";
import { isUsersStop, type State } from "./state.ts";
import { enter, secondsInPhase, type Turn, WAIT_SECONDS } from "./turn.ts";
import { findStall, isTraining, noteEvent } from "./watchdog.ts";

/** A failed callback is the cause whatever came before or after it, and a person's request outranks a stall. */
const STOP_RANKS = { stalled: 1, interrupted: 2, pruned: 3, cancelled: 4, callback: 5 };

export function prepare(turn: Turn): void {
  if (turn.state.stop) onPrepared(turn, undefined);
  else enter(turn, "preparing", { type: "prepare" });
}

export function onPrepared(turn: Turn, obstacle: State["obstacle"]): void {
  const { state } = turn;
  if (obstacle || isToldToEnd(state)) {
    gather(turn, obstacle ?? { cause: "lost", message: "the job was told to end before its workers started" });
  } else {
    state.startedAt = state.clock;
    enter(turn, "running", { type: "start", restarts: count(state, "restart") });
  }
}

/** Preparing can hang, as when a callback's module never loads, and that must not make a run impossible to end. */
export function watchPreparation(turn: Turn): void {
  if (isToldToEnd(turn.state) && secondsInPhase(turn.state) >= WAIT_SECONDS.preparation) onPrepared(turn, undefined);
}

export function onEvent(turn: Turn, { event, attempt }: Extract<Observation, { type: "event" }>): void {
  const { state } = turn;
  const wasTraining = isTraining(state.watchdog.stage);
  state.watchdog = noteEvent(state.watchdog, event, attempt);
  // A warning that came before the program had its handler was ignored.
  if (state.warned && !wasTraining && isTraining(state.watchdog.stage) && !state.stop) signal(turn, "warn");
}

export function stop(turn: Turn, request: StopRequest): void {
  const { state } = turn;
  const before = state.stop;
  const winner = before && STOP_RANKS[request.reason] <= STOP_RANKS[before.reason] ? before : request;
  // Once a user has forced a stop, it stays forced. An earlier stall's own force does not carry over to a user's stop.
  const force = winner.force || [before, request].some((each) => isUsersStop(each) && each?.force);
  if (winner === before && force === before.force) return;
  state.stop = { ...winner, force };
  if (state.phase !== "running") return;

  if (!isUsersStop(request)) turn.actions.push({ type: "note-stop", request });
  if (request.reason === "stalled") {
    signal(turn, "dump");
    killAfter(turn, WAIT_SECONDS.stackDump);
  } else if (force) {
    // No TERM first: a run that failed a callback must not save over its last good checkpoint.
    killAfter(turn, 0);
  } else if (!before) {
    signal(turn, "stop");
    killAfter(turn, state.policy.graceSeconds);
  }
}

/** No deadline is set here, since the scheduler that sends these signals has its own. */
export function onSignal(turn: Turn, received: "warning" | "term"): void {
  const { state } = turn;
  if (received === "warning") {
    state.warned = true;
    signal(turn, "warn");
  } else if (!state.terminated) {
    state.terminated = true;
    state.isAnswerStale = state.phase === "asking";
    signal(turn, "stop");
  }
}

export function onWorkerExit(turn: Turn, exit: WorkerExit): void {
  const { state } = turn;
  if (exit.code === 0 || hasFailedWorker(state)) return;
  state.exit = exit;
  if (exit.code === STOPPED_EXIT_CODE) killAfter(turn, state.policy.graceSeconds);
  else abort(turn);
}

/** Only each worker's own report proves that it ended well: srun can exit 0 when a node is taken away. */
export function onWorkersGone(turn: Turn, news: Extract<Observation, { type: "workers-gone" }>): void {
  const { allReported, code, message } = news;
  const isExplained = allReported || hasFailedWorker(turn.state);
  if (!isExplained && code) turn.state.exit = { code, message };
  gather(turn, isExplained || code ? undefined : { cause: "lost", message: "some workers vanished without a word" });
}

export function watchWorkers(turn: Turn, silentSeconds: number): void {
  const { state } = turn;
  state.watchdog = { ...state.watchdog, silentSeconds: state.watchdog.silentSeconds + silentSeconds };
  if (state.killedAt !== undefined && state.clock - state.killedAt >= WAIT_SECONDS.killedWorkers) {
    signal(turn, "abandon");
    gather(turn, { cause: "lost", message: "some workers could not be ended, so their node may have failed" });
  } else if (state.killAt !== undefined) {
    killIfDue(turn);
  } else if (!state.terminated) {
    const stalls = state.earlier.filter(({ stop }) => stop?.reason === "stalled").length;
    const stall = findStall(state.watchdog, state.policy, stalls);
    if (stall) stop(turn, stall);
  }
}

export function abort(turn: Turn): void {
  if (turn.state.killedAt === undefined) signal(turn, "terminate");
  killAfter(turn, WAIT_SECONDS.abort);
}

export function killAfter(turn: Turn, seconds: number): void {
  const { state } = turn;
  if (state.phase !== "running") return;
  state.killAt = Math.min(state.killAt ?? Number.POSITIVE_INFINITY, state.clock + seconds);
  killIfDue(turn);
}

/** Ends this part. The obstacle says why no worker started, or why their end is not known. */
export function gather(turn: Turn, obstacle: State["obstacle"]): void {
  turn.state.obstacle = obstacle;
  turn.state.endedAt = turn.state.clock;
  enter(turn, "gathering", { type: "gather" });
}

function killIfDue(turn: Turn): void {
  const { state } = turn;
  if (state.killedAt !== undefined || state.killAt === undefined || state.killAt > state.clock) return;
  state.killedAt = state.clock;
  signal(turn, "kill");
}

function isToldToEnd({ stop, terminated, orphaned, superseded }: State): boolean {
  return Boolean(stop || terminated || orphaned || superseded);
}

function hasFailedWorker({ exit }: State): boolean {
  return exit !== undefined && exit.code !== STOPPED_EXIT_CODE;
}

function signal({ state, actions }: Turn, signal: WorkerSignal): void {
  if (state.phase === "running") actions.push({ type: "signal", signal });
}
