import { type Step, stepAt } from "./attempts.ts";
import type { Baseline } from "./baseline.ts";

/** A part of the training state that was probably not restored. */
export interface Suspect {
  part: keyof typeof REMEDIES;
  /** What points to it. */
  reason: string;
}

export const REMEDIES = {
  "the model's weights": "Load the model's state_dict from the checkpoint, after anything that initializes it.",
  "the optimizer's state":
    "Save the optimizer's state_dict with the weights, and load it after you have made the optimizer and the scheduler.",
  "the learning-rate scheduler":
    "Save and load the scheduler's state_dict, or work the learning rate out from the step.",
  "the data position":
    "Save where the loader is, and go on from there. Lightning does that only for a loader that has state_dict and load_state_dict.",
  "the random state": "Save and restore each generator's state on every rank, or seed the generators from the step.",
};

/** A resumed attempt's steps, beside what the unbroken runs did. */
interface Comparison {
  baseline: Baseline;
  resumed: readonly Step[];
}

/** What a resumed attempt that differs from the unbroken runs has probably lost, judged by when and how it differs. */
export function diagnose(baseline: Baseline, resumed: readonly Step[]): Suspect[] {
  const comparison = { baseline, resumed };
  const [lossAt, lrAt] = (["loss", "lr"] as const).map((measure) =>
    resumed.findIndex((step) => !baseline.agrees(measure, step)),
  ) as [number, number];
  // A step's loss is computed before its learning rate is used, so a wrong rate explains only later losses.
  if (lrAt >= 0 && (lossAt < 0 || lrAt < lossAt)) return [fromLearningRates(comparison, lossAt)];
  const suspects = fromLosses(comparison, lossAt);
  return lrAt === 0 ? [...suspects, fromLearningRates(comparison, -1)] : suspects;
}

function fromLearningRates({ baseline, resumed }: Comparison, lossAt: number): Suspect {
  const isAsAtStart = (index: number): boolean => {
    const [early, now] = [baseline.steps[index], resumed[index]];
    return early !== undefined && now !== undefined && baseline.agrees("lr", { ...early, lr: now.lr });
  };
  const [first, second, third] = resumed as [Step, Step?, Step?];
  const startsOver = isAsAtStart(0) && isAsAtStart(1);
  // PyTorch keeps the current rate in the optimizer. A restored scheduler then corrects it, or goes on from it.
  const goesOn = second && (baseline.agrees("lr", second) || (third && keepsRatio(baseline, [first, second, third])));
  if (isAsAtStart(0) && !startsOver && goesOn && lossAt === 1) {
    const reason = `Step ${first.step} has the learning rate of a new optimizer, although the schedule goes on.`;
    return { part: "the optimizer's state", reason };
  }
  const reason = startsOver ? "The learning rate starts its schedule again." : "The learning rate leaves its schedule.";
  return { part: "the learning-rate scheduler", reason };
}

/** Whether the learning rates are off by about one factor, as when a schedule multiplies a wrong first rate. */
function keepsRatio(baseline: Baseline, steps: readonly Step[]): boolean {
  const ratios = steps.map(({ step, lr = 0 }) => lr / (stepAt(baseline.steps, step)?.lr ?? 0));
  return Math.max(...ratios) < 1.05 * Math.min(...ratios);
}

function fromLosses(comparison: Comparison, lossAt: number): Suspect[] {
  const { baseline, resumed } = comparison;
  const { step } = resumed[lossAt] as Step;
  const seen = fromFingerprints(comparison, lossAt);
  if (lossAt === 0 && hasLostProgress(comparison, seen)) {
    const reason = `The loss of step ${step} is back where training began.`;
    return [{ part: "the model's weights", reason }, ...seen];
  }
  if (seen.length > 0) return seen;

  const hasSameBatch = baseline.hasOtherBatch(resumed[lossAt] as Step) === false;
  if (lossAt === 0) {
    if (hasSameBatch)
      return [{ part: "the model's weights", reason: `Step ${step} has the right batch, but another loss.` }];
    const reason =
      "The first loss after the resume differs already, before the optimizer has taken a step. " +
      "Lost weights can show in the same way, so check those too.";
    return [{ part: "the data position", reason }];
  }
  // A wrong update shows in the very next loss, however slightly.
  const wasExact = (each: Step): boolean =>
    each.loss !== undefined && each.loss === stepAt(baseline.steps, each.step)?.loss;
  const exact = resumed.slice(0, lossAt).filter(wasExact).length;
  if (exact === 2 && resumed.every(({ lr }) => lr === undefined)) {
    const reason =
      "The first update after the resume is right and the second is not. The program reports no learning rate.";
    return [{ part: "the learning-rate scheduler", reason }];
  }
  if (exact >= 2 && !hasSameBatch) {
    const reason = `The losses are exactly right until step ${step}, as when the next epoch comes in another order.`;
    return [{ part: "the data position", reason }];
  }
  const reason = "The first loss after the resume is right, so the weights and the data are, but the updates are not.";
  return [{ part: "the optimizer's state", reason }];
}

/** What the worker saw of the batches and the generators, up to the first loss that differs. */
function fromFingerprints({ baseline, resumed }: Comparison, lossAt: number): Suspect[] {
  const steps = resumed.slice(0, lossAt + 1);
  const lost = [...new Set(steps.flatMap((step) => baseline.lostGenerators(step)))];
  const other = steps.find((step) => baseline.hasOtherBatch(step));
  const suspects: Suspect[] = [];
  // Batches that go wrong only later were put in another order by the generator that was lost.
  if (other && (other === resumed[0] || lost.length === 0)) {
    const earlier = baseline.steps.find(({ batch }) => batch === other.batch);
    const which = earlier ? `the batch of step ${earlier.step}` : "another batch than in the unbroken runs";
    suspects.push({ part: "the data position", reason: `At step ${other.step} the loader gave ${which}.` });
  }
  if (lost.length > 0) {
    const reason = `Training draws from ${lost.join(" and ")}, whose state after the resume is not the unbroken runs'.`;
    const doubt = " A loader that starts again draws from it too, so fix the data position first.";
    suspects.push({ part: "the random state", reason: suspects.length > 0 ? reason + doubt : reason });
  }
  return suspects;
}

/** Whether the first resumed loss is an untrained model's, and not merely another batch's. */
function hasLostProgress({ baseline, resumed }: Comparison, seen: readonly Suspect[]): boolean {
  const [start, first] = [baseline.steps[0] as Step, resumed[0] as Step];
  if (start.loss === undefined || first.loss === undefined) return false;
  if (first.loss === start.loss) return true;
  const before = baseline.steps.filter(({ step }) => step <= first.step).flatMap(({ loss }) => loss ?? []);
  const fellSteadily = before.every((loss, index) => index === 0 || loss < (before[index - 1] as number));
  const progress = start.loss - (before.at(-1) as number);
  return seen.length === 0 && fellSteadily && Math.abs(first.loss - start.loss) < progress / 4;
}
