import { counted } from "../base/wording.ts";
import { MEASURES, type Measure, type Step, stepAt } from "./attempts.ts";
import { FEWEST_STEPS } from "./schedule.ts";

/** Fractions of a value. Below the first, a difference is rounding. Noise below the others is slight. */
const ROUNDING = 1e-6;
const SLIGHT = 1e-3;
const BEARABLE = 1e-2;
/**
 * How many times the noise a resumed run may be off. Two runs may agree unusually well by chance, so the margin is wide
 * for as long as the tolerance stays slight.
 */
const MARGIN = 8;
const WIDE_MARGIN = 100;
const NEIGHBOURS = 2;

export const NAMES: Record<Measure, string> = { loss: "loss", lr: "learning rate" };

/** What unbroken runs do: the values of the first, and the noise that the others show. */
export class Baseline {
  readonly #gaps: Record<Measure, Gap[]>;

  constructor(
    readonly steps: readonly Step[],
    private readonly repeats: readonly (readonly Step[])[],
  ) {
    this.#gaps = { loss: gapsOf("loss", steps, repeats.flat()), lr: gapsOf("lr", steps, repeats.flat()) };
  }

  /** Whether a step's value is as close to the unbroken run's as the noise explains. A missing value agrees. */
  agrees(measure: Measure, step: Step): boolean {
    const [expected, actual] = [stepAt(this.steps, step.step)?.[measure], step[measure]];
    if (expected === undefined || actual === undefined) return true;
    return Math.abs(actual - expected) <= this.tolerance(measure, step.step);
  }

  tolerance(measure: Measure, step: number): number {
    const [noise, level] = [this.#noise(measure, step), this.#level(measure, step)];
    return Math.max(ROUNDING * level, MARGIN * noise, Math.min(WIDE_MARGIN * noise, SLIGHT * level));
  }

  /** The most by which the unbroken runs differ. */
  largestGap(measure: Measure): number {
    return Math.max(0, ...this.#gaps[measure].map(({ gap }) => gap));
  }

  /** How much the loss typically changes from one step to the next. */
  movement(): number {
    const losses = this.#values("loss");
    return median(losses.slice(1).map((loss, index) => Math.abs(loss - (losses[index] as number))));
  }

  /** Why these runs cannot show whether a resumed run is the same, if they cannot. */
  defect(): string | undefined {
    const reported = this.steps.filter(({ loss }) => loss !== undefined);
    if (reported.length < FEWEST_STEPS) {
      return `the program reported a loss at ${counted(reported.length, "step")} of ${this.steps.length}, and a rehearsal needs ${FEWEST_STEPS}. Report the loss at every step, or raise --steps.`;
    }
    for (const measure of MEASURES) {
      const wrong = [this.steps, ...this.repeats].flat().find((step) => !Number.isFinite(step[measure] ?? 0));
      if (wrong) return `the ${NAMES[measure]} is ${wrong[measure]} at step ${wrong.step} of an unbroken run.`;
    }
    if (new Set(this.#values("loss")).size === 1)
      return "the loss never changes, so a lost state would not show in it.";
    if (this.largestGap("loss") === 0) return undefined;

    const noise = median(reported.map(({ step }) => this.#noise("loss", step)));
    const level = median(reported.map(({ step }) => this.#level("loss", step)));
    const unseeded = this.#unseededGenerators();
    // Training draws its dropout from PyTorch's generators, and so never repeats unless those are seeded.
    const limit = unseeded.some((name) => name.startsWith("PyTorch")) ? 0 : unseeded.length > 0 ? SLIGHT : BEARABLE;
    if (noise <= limit * level && MARGIN * noise <= this.movement()) return undefined;
    const suspects = unseeded.length > 0 ? ` It draws from ${unseeded.join(" and ")} without a seed.` : "";
    return `the noise is too large to tell. The losses of two unbroken runs differ by up to ${short(this.largestGap("loss"))}, and a step changes the loss by about ${short(this.movement())}.${suspects} Seed every random generator, and rehearse again.`;
  }

  /** The names of the generators that the unbroken runs drew from alike in this step, and that now are in another state. */
  lostGenerators({ step, generators }: Step): string[] {
    const index = this.steps.findIndex((each) => each.step === step);
    const [before, now] = [this.steps[index - 1], this.steps[index]];
    const repeat = stepAt(this.repeats[0] ?? [], step);
    if (!before || !now || !repeat) return [];
    return Object.keys(now.generators).filter((name) =>
      drawnFrom(name, before, now).some(
        (state) => repeat.generators[name]?.includes(state) && !generators[name]?.includes(state),
      ),
    );
  }

  /** Whether a step had another batch than in the unbroken runs. Undefined if their batches are unknown, or differ. */
  hasOtherBatch({ step, batch }: Step): boolean | undefined {
    const expected = stepAt(this.steps, step)?.batch ?? null;
    const isKnown = batch !== null && expected !== null && expected === stepAt(this.repeats[0] ?? [], step)?.batch;
    return isKnown ? batch !== expected : undefined;
  }

  #unseededGenerators(): string[] {
    const names = this.steps.slice(1).flatMap((now, index) => {
      const repeat = stepAt(this.repeats[0] ?? [], now.step);
      return Object.keys(now.generators).filter((name) =>
        drawnFrom(name, this.steps[index] as Step, now).some(
          (state) => repeat?.generators[name]?.includes(state) === false,
        ),
      );
    });
    return [...new Set(names)];
  }

  /** One step's gap may be small by chance, so every step's counts. Those of larger values are scaled down. */
  #noise(measure: Measure, step: number): number {
    const level = this.#level(measure, step);
    const scaled = this.#gaps[measure].map(({ gap, size }) => (size > level ? (gap * level) / size : gap));
    return Math.max(0, ...scaled);
  }

  /** The size of the values around a step, since one of them may happen to be near zero. */
  #level(measure: Measure, step: number): number {
    const index = this.steps.findIndex((each) => each.step === step);
    const near = this.steps.slice(Math.max(0, index - NEIGHBOURS), index + NEIGHBOURS + 1);
    return Math.max(0, ...near.map((each) => Math.abs(each[measure] ?? 0)));
  }

  #values(measure: Measure): number[] {
    return this.steps.flatMap((step) => step[measure] ?? []);
  }
}

/** How far a repeat is off at one step, and the size of the value there. */
interface Gap {
  gap: number;
  size: number;
}

function gapsOf(measure: Measure, steps: readonly Step[], repeated: readonly Step[]): Gap[] {
  return repeated.flatMap((again) => {
    const [first, second] = [stepAt(steps, again.step)?.[measure], again[measure]];
    return first === undefined || second === undefined ? [] : { gap: Math.abs(first - second), size: Math.abs(first) };
  });
}

/** The present states of the generators of this name that have changed since the step before. */
function drawnFrom(name: string, before: Step, now: Step): number[] {
  return (now.generators[name] ?? []).filter((state) => before.generators[name]?.includes(state) === false);
}

function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? 0;
}

export function short(value: number): string {
  return String(Number(value.toPrecision(2)));
}
