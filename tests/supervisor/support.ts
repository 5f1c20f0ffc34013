import { advance } from "../../src/supervisor/core.ts";
import type { Action, Ending, Observation, Policy } from "../../src/supervisor/protocol.ts";
import { initialState } from "../../src/supervisor/state.ts";

export const ON_SLURM = { scheduler: { warningExitCode: 138 } };
export const RUNNING = { running: true, requeued: false, canRequeue: true };

/** The core with its workers started. The function that it gives takes observations, and gives the actions that follow. */
export function startedCore(policy: Partial<Policy>, earlier: Ending[] = []) {
  let state = initialState({ graceSeconds: 30, maxRestarts: 0, maxRequeues: 3, maxRetries: 0, ...policy });
  const observe = (...observations: Observation[]): Action[] =>
    observations.flatMap((observation) => {
      const turn = advance(state, observation);
      state = turn.state;
      return turn.actions;
    });
  observe({ type: "found", begun: false, earlier }, { type: "prepared" });
  return observe;
}

export function judged(state: "succeeded" | "failed", message: string): Observation {
  return { type: "judged", outcome: { state, message, checks: [], warnings: [] } };
}
