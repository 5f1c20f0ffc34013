import type { Action } from "./protocol.ts";
import type { Phase, State } from "./state.ts";

/** The answer to one observation, while it is being worked out. Its state is a copy, and so may be changed. */
export interface Turn {
  state: State;
  readonly actions: Action[];
}

/** The longest that the supervisor waits for each thing. */
export const WAIT_SECONDS = {
  /** For an attempt's preparation, if it has been told to end meanwhile. */
  preparation: 10,
  /** Between TERM and KILL, once a rank has failed or the launcher has gone. */
  abort: 0.5,
  stackDump: 1,
  /** Workers that outlast KILL this long are on a node that no longer answers. */
  killedWorkers: 60,
  callbacks: 600,
  /** For the callbacks, after a forced stop, a killed foreground command, or a takeover by a later attempt. */
  hurriedCallbacks: 5,
  /**
   * For the scheduler's answer: to a requeue, to the question why the attempt ended, and to that question after TERM.
   */
  requeue: 600,
  cause: 60,
  terminated: 3,
  betweenTries: 1,
};

/** Each phase begins with one action, and lasts until that has been answered. */
export function enter({ state, actions }: Turn, phase: Phase, action: Action): void {
  state.phase = phase;
  state.phaseBegan = state.clock;
  state.retryAt = undefined;
  state.tries = 0;
  actions.push(action);
}

export function retryLater(state: State, seconds = WAIT_SECONDS.betweenTries): void {
  state.retryAt = state.clock + seconds;
}

export function secondsInPhase({ clock, phaseBegan }: State): number {
  return clock - phaseBegan;
}
