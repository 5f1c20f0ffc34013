import type { StopRequest } from "../../schemas/run.ts";
import type { EventSummary, Policy } from "./protocol.ts";

/** Tells a run that hangs from one that is only slow. */
export interface Watchdog {
  readonly silentSeconds: number;
  /** How far this attempt has got. */
  readonly stage: "silent" | "starting" | "first-step" | "training" | "ended";
  readonly step: number;
  /** What every attempt so far has shown about the run's pace. */
  readonly steps: number;
  readonly hasSaved: boolean;
  readonly longestPause: number;
  /** The time of the last event, if the pause after it says something about that pace. */
  readonly lastTime?: number;
  readonly trainedSeconds: number;
}

export const freshWatchdog: Watchdog = {
  silentSeconds: 0,
  stage: "silent",
  step: 0,
  steps: 0,
  hasSaved: false,
  longestPause: 0,
  trainedSeconds: 0,
};

/** `stall_timeout=auto` allows this many times the longest pause so far, and no less than one of these two floors. */
const PAUSE_FACTOR = 10;
const LEARNED_FLOOR_SECONDS = 60;
const UNLEARNED_FLOOR_SECONDS = 1800;
const STEPS_TO_LEARN = 10;

export function noteEvent(dog: Watchdog, event: EventSummary, attempt: "this" | "earlier"): Watchdog {
  const { type, time } = event;
  const isOfTraining = type === "step" || type === "validation" || type === "checkpoint";
  const pause = isOfTraining && dog.lastTime !== undefined ? time - dog.lastTime : 0;
  return {
    silentSeconds: attempt === "this" ? 0 : dog.silentSeconds,
    stage: attempt === "this" ? stageAfter(dog.stage, type) : dog.stage,
    step: typeof event.step === "number" ? event.step : dog.step,
    steps: dog.steps + Number(type === "step"),
    hasSaved: dog.hasSaved || type === "checkpoint",
    longestPause: Math.max(dog.longestPause, pause),
    trainedSeconds: dog.trainedSeconds + pause,
    // The wait for an attempt's first step includes the queue and compiling, so it is no measure of the pace.
    lastTime: type === "train_start" || type === "train_end" ? undefined : isOfTraining ? time : dog.lastTime,
  };
}

function stageAfter(stage: Watchdog["stage"], type: string): Watchdog["stage"] {
  if (type === "train_start") return "first-step";
  if (type === "step") return "training";
  if (type === "train_end" && isTraining(stage)) return "ended";
  return stage === "silent" ? "starting" : stage;
}

export function isTraining(stage: Watchdog["stage"]): boolean {
  return stage !== "silent" && stage !== "starting";
}

/** The request to end the attempt, if it has been silent for too long. `earlierStalls` counts this job's stalls. */
export function findStall(
  dog: Watchdog,
  { stallTimeout, startTimeout }: Pick<Policy, "stallTimeout" | "startTimeout">,
  earlierStalls: number,
): StopRequest | undefined {
  const stalled = (message: string): StopRequest => ({ reason: "stalled", message, force: true });
  if (dog.stage === "silent" && startTimeout !== undefined && dog.silentSeconds >= startTimeout) {
    return stalled(`stalled: nothing was reported in the first ${startTimeout} s (launcher.start_timeout)`);
  }
  if (!isTraining(dog.stage) || stallTimeout === undefined) return undefined;
  const limit = stallTimeout === "auto" ? learnedLimit(dog, earlierStalls) : stallTimeout;
  if (dog.silentSeconds < limit) return undefined;
  const key = `launcher.stall_timeout${stallTimeout === "auto" ? "=auto" : ""}`;
  return stalled(`stalled: nothing was reported for ${limit} s after step ${dog.step} (${key})`);
}

/**
 * Whether to notify the user of a stall. That does no harm, so it may come before `stall_timeout=auto` would end the
 * attempt.
 */
export function isUnusuallySilent(dog: Watchdog): boolean {
  const { stage, steps, silentSeconds, longestPause, trainedSeconds } = dog;
  // Until its first save has shown how long that takes, a run may pause for as long as it has trained.
  const isUnderWay = stage === "training" && steps > 1;
  const early = isUnderWay ? Math.max(LEARNED_FLOOR_SECONDS, PAUSE_FACTOR * longestPause, trainedSeconds) : Infinity;
  return isTraining(stage) && silentSeconds >= Math.min(early, learnedLimit(dog, 0));
}

function learnedLimit({ stage, steps, hasSaved, longestPause }: Watchdog, earlierStalls: number): number {
  const hasLearned = stage === "training" && hasSaved && steps >= STEPS_TO_LEARN;
  const floor = hasLearned ? LEARNED_FLOOR_SECONDS : UNLEARNED_FLOOR_SECONDS;
  // An earlier stall may have been a long pause that the run needs, which must not end it again and again.
  return Math.ceil(Math.max(floor, PAUSE_FACTOR * longestPause)) * 4 ** earlierStalls;
}
