import type { Outcome } from "../../../schemas/run.ts";
import { interpretExit } from "../../../src/runs/judging/outcome.ts";
import type { AttemptFacts, Ending } from "../../../src/supervisor/protocol.ts";
import type { Attempt } from "./folder.ts";
import type { World } from "./world.ts";

export const NAN_MESSAGE = "finite_loss: the loss is NaN";

/** Stands for `AttemptJudge.gather`, and reads only what the attempt's files hold. */
export function gatherEvidence(
  { folder, program }: World,
  { events, workers }: Attempt,
  hasFailed: boolean,
): AttemptFacts {
  const last = events[events.length - 1];
  const trainEnd = last?.type === "train_end" ? last : undefined;
  const hasSteps = folder.attempts.some((attempt) => attempt.events.length > 1);
  return {
    startStep: events[0]?.step ?? 0,
    step: hasSteps ? (trainEnd?.step ?? folder.checkpoints.at(-1)?.step ?? last?.step ?? 0) : undefined,
    endReason: trainEnd?.reason,
    failedCallback: events.some(({ failsCheck }) => failsCheck) ? NAN_MESSAGE : undefined,
    refusedInput: hasFailed && program.reports && workers?.fate === "refused",
    handlesWarning: program.onSignal.startsWith("saves"),
    diskFull: hasFailed && folder.disk === "full",
  };
}

/** Stands for `Monitor.judge`, around the real `interpretExit`. It also says how long the callbacks take. */
export function judge({ program, random }: World, { events }: Attempt, exit: Ending): [Outcome, number] {
  const last = events[events.length - 1];
  const trainEnd = last?.type === "train_end" ? last : undefined;
  const verdict = interpretExit({ exit, stop: exit.stop, trainEnd, error: undefined, step: last?.step ?? 0 });
  const outcome = { state: verdict.state, message: verdict.message, checks: [], warnings: [] };
  if (verdict.progress !== "complete" && verdict.state !== "stopped") return [outcome, random.lag()];
  if (program.flaw === "hanging callback") return [outcome, Number.POSITIVE_INFINITY];
  if (program.flaw === "failing last check") return [{ ...outcome, state: "failed", message: "too lossy" }, 0];
  return [outcome, program.flaw === "slow callback" ? 50 : random.lag()];
}
