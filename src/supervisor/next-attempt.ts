import { STOPPED_EXIT_CODE } from "../../schemas/run.ts";
import type { Ending } from "./protocol.ts";
import { isUsersStop, type State } from "./state.ts";

/** Whether the run goes on, and if it would have but for a limit, which limit that was. */
export interface Decision {
  next?: Ending["next"];
  refusal?: string;
}

/** The codes with which argument parsers and shells say that they were called wrongly. */
const USAGE_EXIT_CODES = [2, 126, 127];
/** A program that reports no steps is taken to have made progress if it ran for this long. */
const SILENT_PROGRESS_SECONDS = 600;

export function decideNext(state: State, ending: Ending): Decision {
  const { cause, code, stop } = ending;
  if (isUsersStop(stop) || state.superseded || state.orphaned || cause === "cancelled") return {};
  if (cause !== "exited") return state.policy.scheduler ? afterInterruption(state, ending) : {};
  const hasCrashed = code !== 0 && code !== STOPPED_EXIT_CODE;
  return hasCrashed && !hasFailedCheck(state) ? afterCrash(state, ending) : {};
}

function afterInterruption(state: State, ending: Ending): Decision {
  const { policy, view } = state;
  if (view?.interruption === "cancelled") return {};
  // A program that did not save at its time limit would only run out of time again.
  if (ending.cause === "timeout" && ending.code !== STOPPED_EXIT_CODE) return {};
  const refuse = (reason: string): Decision => ({ refusal: `, and was not requeued: ${reason}` });
  if (hasFailedCheck(state)) return refuse("a check failed");
  if (count(state, "requeue") >= policy.maxRequeues) return refuse(`launcher.max_requeues is ${policy.maxRequeues}`);
  // A preemption may come at any moment, so only a whole time limit without progress says that there will be none.
  if (ending.cause === "timeout" && state.evidence?.endReason && !hasProgressed(state, ending, hasSaved)) {
    return refuse("this attempt made no progress");
  }
  if (view && !view.requeued && !view.canRequeue) return refuse("the scheduler does not allow it");
  return { next: "requeue" };
}

function afterCrash(state: State, ending: Ending): Decision {
  const { policy, evidence, view } = state;
  if (evidence?.diskFull) return {};
  if (!state.obstacle && count(state, "restart") < policy.maxRestarts) return { next: "restart" };
  if (count(state, "retry") >= policy.maxRetries) return {};

  const refuse = (reason: string): Decision => ({ refusal: ` (not retried: ${reason})` });
  if (evidence?.refusedInput || USAGE_EXIT_CODES.includes(ending.code)) {
    return refuse("another allocation would not fix that");
  }
  if (view && !view.canRequeue) return refuse("the scheduler does not allow a requeue");
  const excludesNode = badNodes([...state.earlier, ending]).length > badNodes(state.earlier).length;
  const isFirstExclusion = excludesNode && badNodes(state.earlier).length === 0;
  // The first node to be excluded may have been the whole trouble, so that earns one more try.
  if (!hasProgressed(state, ending) && !lastRetryProgressed(state) && !isFirstExclusion) {
    return refuse("two allocations in a row made no progress");
  }
  return { next: "retry" };
}

/** The nodes that have twice been the first to fail. */
export function badNodes(endings: readonly Ending[]): string[] {
  const blamed = endings.flatMap(({ cause, node }) => (cause === "exited" && node ? [node] : []));
  return [...new Set(blamed.filter((node, index) => blamed.indexOf(node) < index))];
}

function hasFailedCheck({ stop, evidence }: State): boolean {
  return stop?.reason === "callback" || Boolean(evidence?.failedAssertion);
}

export function count({ earlier }: State, next: Ending["next"]): number {
  return earlier.filter((ending) => ending.next === next).length;
}

/** An attempt that ended in any other way may have reached a step that it never saved. */
function hasSaved({ code }: Ending): boolean {
  return code === STOPPED_EXIT_CODE;
}

/** Whether this allocation got further than those before it, of which only the ones that `counts` picks are compared. */
function hasProgressed(state: State, { step }: Ending, counts: (earlier: Ending) => boolean = () => true): boolean {
  const { earlier, evidence, startedAt, endedAt } = state;
  if (step === undefined) return (endedAt ?? 0) - (startedAt ?? Number.POSITIVE_INFINITY) >= SILENT_PROGRESS_SECONDS;
  const before = earlier.slice(0, earlier.findLastIndex(({ next }) => next !== "restart") + 1);
  const wasRestarted = before.length < earlier.length;
  return step > Math.max(furthest(before.filter(counts)), wasRestarted ? 0 : (evidence?.startStep ?? 0));
}

/** True also if there has been no retry yet. */
function lastRetryProgressed({ earlier }: State): boolean {
  const ends = earlier.filter(({ next }) => next !== "restart");
  return ends.at(-1)?.next !== "retry" || (ends.at(-1)?.step ?? 0) > furthest(ends.slice(0, -1));
}

function furthest(endings: readonly Ending[]): number {
  return Math.max(0, ...endings.map(({ step = 0 }) => step));
}
