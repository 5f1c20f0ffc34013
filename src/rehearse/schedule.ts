import type { Attempt, Step } from "./attempts.ts";

/** The steps after which the third run is preempted, killed and ended. */
export interface Schedule {
  preempt: number;
  kill: number;
  end: number;
}

/** A lost optimizer shows in the second step after a resume, and a lost scheduler may show only in the third. */
const STEPS_AFTER_RESUME = 3;
export const FEWEST_STEPS = STEPS_AFTER_RESUME + 1;

/** Places the interruptions among the steps of an unbroken run, which has at least `FEWEST_STEPS`. */
export function scheduleFor({ steps, saved, validated }: Attempt): Schedule {
  const numberOf = (index: number): number => (steps[index] as Step).step;
  const early = [...steps.keys()].slice(0, -STEPS_AFTER_RESUME);

  // Programs save and validate where an epoch ends, and there a lost data position would not show.
  const isBoundary = (index: number): boolean => [...saved, ...validated].includes(numberOf(index));
  const distance = (index: number): number => Math.abs(index + 1 - 0.4 * steps.length);
  const [preempt = 0] = early.toSorted(
    (a, b) => Number(isBoundary(a)) - Number(isBoundary(b)) || distance(a) - distance(b),
  );

  // A kill just after a regular checkpoint tries that one too, and not the preemption's once more.
  const regular = early.findLast((index) => index > preempt && saved.includes(numberOf(index)));
  const kill = regular === undefined ? Math.min(preempt + STEPS_AFTER_RESUME + 1, steps.length - 2) : regular + 1;
  return { preempt: numberOf(preempt), kill: numberOf(kill), end: numberOf(steps.length - 1) };
}
