import type { Policy } from "../../../src/supervisor/protocol.ts";
import type { Random } from "./random.ts";

/** The user's program and its callbacks. Times are in seconds. */
export interface Program {
  /** A program that does not report writes no events, so only its exit code is known. */
  reports: boolean;
  ranks: number;
  steps: number;
  saveEvery: number;
  startSeconds: number;
  stepSeconds: number;
  saveSeconds: number;
  /** What it does on TERM or the time limit's warning. One that `saves early` has its handler during start-up too. */
  onSignal: "saves" | "saves early" | "saves and exits 0" | "dies" | "ignores";
  /** What is wrong with it in every attempt. */
  flaw?: (typeof FLAWS)[number];
  flawedStep: number;
}

const FLAWS = [
  "NaN",
  "bad config",
  "bad node",
  "failing last check",
  "hanging callback",
  "callback that never loads",
  "slow callback",
] as const;

export function chooseProgram(random: Random): Program {
  const reports = random.chance(0.75);
  const steps = random.pick([2, 3, 4, 6]);
  const flaw = random.chance(0.3) ? random.pick(FLAWS) : undefined;
  return {
    reports,
    ranks: random.pick([1, 2, 3]),
    steps,
    saveEvery: random.pick([1, 2, 3]),
    startSeconds: random.pick([1, 5, 5, 40]),
    stepSeconds: random.pick([0.5, 4, 10]),
    saveSeconds: random.pick([0.2, 3, 8]),
    onSignal: random.pick(["saves", "saves", "saves early", "saves early", "saves and exits 0", "dies", "ignores"]),
    flaw: flaw === "NaN" && !reports ? undefined : flaw,
    flawedStep: Math.ceil(random.between(0, steps)),
  };
}

export function choosePolicy(random: Random): Policy {
  return {
    graceSeconds: random.pick([5, 30]),
    maxRestarts: random.pick([0, 0, 1, 2]),
    maxRequeues: random.pick([0, 1, 3, 3, 3]),
    maxRetries: random.pick([0, 0, 1, 3]),
    stallTimeout: random.pick([undefined, 45, 45, "auto"]),
    startTimeout: random.pick([undefined, undefined, undefined, 30]),
    scheduler: undefined,
  };
}

/** About how long the program takes if nothing disturbs it. */
export function duration({ startSeconds, steps, stepSeconds, saveSeconds, saveEvery }: Program): number {
  return startSeconds + steps * stepSeconds + Math.ceil(steps / saveEvery) * saveSeconds;
}
