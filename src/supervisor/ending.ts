import { STOPPED_EXIT_CODE } from "../../schemas/run.ts";
import type { AttemptFacts, Ending } from "./protocol.ts";
import { isUsersStop, type State } from "./state.ts";

const TERM_EXIT_CODE = 143;
const NO_EVIDENCE: AttemptFacts = { startStep: 0 };

/** Whether the program itself said that it had done all its work, and every worker then exited 0. */
export function isWorkDone({ exit, obstacle, evidence }: State): boolean {
  return !exit && !obstacle && (evidence?.endReason === "finished" || evidence?.endReason === "stop_on_step");
}

/** How the attempt ended, and why. The callbacks have yet to judge it. */
export function explainEnding(state: State): Ending {
  const { exit, obstacle, evidence = NO_EVIDENCE } = state;
  let code = exit?.code ?? (obstacle ? 1 : 0);
  // Having reported its stop, a command may exit 0, and Python may die of a second TERM on its way out.
  if ((code === 0 || code === TERM_EXIT_CODE) && evidence.endReason?.startsWith("SIG")) code = STOPPED_EXIT_CODE;
  // A request that came when all the work was done is too late to undo that, unless it killed without waiting.
  const isTooLate = isWorkDone(state) && isUsersStop(state.stop) && !state.stop?.force;
  const stop = isTooLate ? undefined : state.stop;
  const culprit = code === STOPPED_EXIT_CODE ? {} : { rank: exit?.rank, node: exit?.node };
  return { code, ...culprit, ...findCause({ ...state, stop }, code), stop, step: evidence.step };
}

function findCause(state: State, code: number): Pick<Ending, "cause" | "message"> {
  const { stop, obstacle, exit, view, policy, evidence = NO_EVIDENCE } = state;
  if (isUsersStop(stop) && state.startedAt === undefined && !state.inherited) {
    return { cause: "cancelled", message: "cancelled before it started" };
  }
  if (stop?.reason === "cancelled") return { cause: "cancelled" };
  if (stop?.reason === "callback" || isWorkDone(state)) return { cause: "exited" };
  if (state.superseded) return { cause: "lost", message: "a later attempt took over the run" };
  if (state.orphaned) return { cause: "lost", message: "the launcher was killed before the workers ended" };
  if (obstacle?.cause === "cancelled") return obstacle;

  if (view?.interruption === "cancelled") {
    return view.lostScript ? { cause: "lost", message: "the job's batch script was killed" } : { cause: "cancelled" };
  }
  if (view?.interruption === "timeout") return OUT_OF_TIME;
  if (view?.interruption === "preempted") return { cause: "preempted", message: "the job was preempted" };
  if (view?.interruption === "lost") return { cause: "lost", message: `the job lost ${view.lostNode ?? "a node"}` };
  if (obstacle) return obstacle;
  if (!policy.scheduler) return { cause: "exited", message: exit?.message };

  const wasSignalled = state.warned || state.terminated;
  if (!view && (state.terminated || (code === STOPPED_EXIT_CODE && !state.warned))) {
    return { cause: "lost", message: "the job was told to end, and the scheduler did not say why" };
  }
  if (code === STOPPED_EXIT_CODE && !wasSignalled && !evidence.endReason) {
    return { cause: "exited", message: "a worker exited with code 75, although it was not asked to stop" };
  }
  if (code === STOPPED_EXIT_CODE || (state.warned && code === policy.scheduler.warningExitCode)) return OUT_OF_TIME;
  if (state.terminated) return { cause: "cancelled" };
  if (code === 0 && state.warned && evidence.handlesWarning) {
    const message =
      "the program caught the time limit's warning and exited 0, so it may not have finished. Exit 75 to be requeued";
    return { cause: "timeout", message };
  }
  return { cause: "exited", message: exit?.message };
}

const OUT_OF_TIME = { cause: "timeout", message: "the job ran out of time" } as const;
