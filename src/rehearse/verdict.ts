import type { Status } from "../../schemas/run.ts";
import type { Evidence } from "../api/types.ts";
import { type Attempt, lastStep, MEASURES, type Step } from "./attempts.ts";
import { type Baseline, NAMES, short } from "./baseline.ts";
import { diagnose, type Suspect } from "./diagnosis.ts";
import type { Schedule } from "./schedule.ts";

export interface Verdict {
  result: "passed" | "failed" | "inconclusive";
  /** Printed after the result and a colon. */
  message: string;
  notes?: string[];
  /** The attempt that differs, and what it was compared with. */
  difference?: { baseline: Baseline; resumed: readonly Step[]; suspects: Suspect[] };
  /** Set if the program itself failed. */
  crash?: Pick<Ended, "evidence">;
}

/** A run whose latest attempt has ended. It may still be resumed. */
export interface Ended {
  attempts: Attempt[];
  status: Pick<Status, "state" | "message">;
  evidence?: Evidence | undefined;
}

/** How the worker refuses an attempt that has not loaded its checkpoint. */
const REFUSED_START = /(?:but this attempt is at|would start from) step (\d+)/;
const HOW_TO_RESUME =
  "Have it save when Reporter.should_stop() is true, and load Reporter().last_checkpoint as it starts. For Lightning and Transformers, set attach: true.";

/** The verdict on the interrupted run, or undefined if it is to be resumed. */
export function judge(baseline: Baseline, schedule: Schedule, ended: Ended): Verdict | undefined {
  const { attempts, status, evidence } = ended;
  const firstStep = (baseline.steps[0] as Step).step;
  const resumes = attempts.flatMap((attempt, index) => {
    const from = baseline.steps.findLast(({ step }) => step < (attempt.steps[0]?.step ?? firstStep))?.step;
    return from === undefined || index === 0
      ? []
      : { attempt, from, after: interruption(attempts, index - 1, schedule) };
  });
  for (const { attempt, from, after } of resumes) {
    const verdict = compare(baseline, attempt.steps, `${after} and a resume from step ${from}`);
    if (verdict) return verdict;
  }

  const last = attempts.at(-1) as Attempt;
  const refusedAt = REFUSED_START.exec(`${status.message}\n${evidence?.logEnd}`)?.[1];
  const wasRefused = last.steps.length === 0 && Number(refusedAt) <= firstStep;
  if (last.killedFor === "kill") return undefined;
  if (last.killedFor !== "end" && !wasRefused) return judgeEarlyEnd(schedule, ended);

  const hasSaved = attempts.slice(0, -1).some(({ saved }) => saved.length > 0);
  if (resumes.length === 0) {
    const why = hasSaved ? "The program saved one, but started again from the beginning" : "The program reported none";
    return { result: "inconclusive", message: `no checkpoint was resumed. ${why}. ${HOW_TO_RESUME}` };
  }
  if (resumes.at(-1)?.attempt !== last) {
    const after = interruption(attempts, attempts.length - 2, schedule);
    const message = `after ${after} the program started from the beginning, although it had resumed before. Keep each checkpoint until the next one is reported.`;
    return { result: "failed", message };
  }
  const compared = resumes.flatMap(({ attempt }) => attempt.steps);
  if (compared.filter(({ loss }) => loss !== undefined).length < 2) {
    const message =
      "the program reported too few losses after its resume. Report the loss at every step, or raise --steps.";
    return { result: "inconclusive", message };
  }

  const what = compared.some(({ lr }) => lr !== undefined) ? "losses and learning rates" : "losses";
  const noise = baseline.largestGap("loss");
  const notes = [
    ...resumes.map(({ from, after }) => `After ${after}, it resumed from step ${from}.`),
    noise === 0
      ? "The unbroken runs' losses are identical."
      : `The unbroken runs' losses differ by up to ${short(noise)}.`,
    ...caveats(
      schedule,
      attempts,
      resumes.map(({ from }) => from),
    ),
  ];
  return {
    result: "passed",
    message: `the resumed ${what} agree with an unbroken run's up to step ${schedule.end}.`,
    notes,
  };
}

function compare(baseline: Baseline, resumed: readonly Step[], after: string): Verdict | undefined {
  for (const step of resumed) {
    const measure = MEASURES.find((each) => !baseline.agrees(each, step));
    if (!measure) continue;
    return {
      result: "failed",
      message: `the ${NAMES[measure]} first differs at step ${step.step}, after ${after}.`,
      difference: { baseline, resumed, suspects: diagnose(baseline, resumed) },
    };
  }
  return undefined;
}

/** For an attempt that the worker did not kill. Only the preempted one may end by itself. */
function judgeEarlyEnd(schedule: Schedule, { attempts, status, evidence }: Ended): Verdict | undefined {
  const reached = lastStep(attempts.at(-1) as Attempt) ?? -1;
  const crash = { evidence };
  if (status.state === "cancelled" || status.state === "unknown") {
    return { result: "inconclusive", message: `the interrupted run is ${status.state}: ${status.message}` };
  }
  if (attempts.length > 1) {
    const after = interruption(attempts, attempts.length - 2, schedule);
    return {
      result: "failed",
      message: `after ${after}, the resumed run ended before step ${schedule.end}: ${status.message}`,
      crash,
    };
  }
  if (reached < schedule.preempt) {
    return { result: "inconclusive", message: `the third run ended before it was preempted: ${status.message}`, crash };
  }
  if (status.state === "succeeded") {
    const message = `the program took the preemption at step ${schedule.preempt} for the end of its work, so nothing would resume it. Have it stop when Reporter.should_stop() is true, and not in a signal handler of its own.`;
    return { result: "failed", message };
  }
  if (!evidence?.traceback) return undefined;
  return {
    result: "failed",
    message: `the program crashed on the preemption at step ${schedule.preempt}: ${status.message}`,
    crash,
  };
}

/** Names what ended an attempt. */
function interruption(attempts: readonly Attempt[], index: number, { preempt }: Schedule): string {
  const attempt = attempts[index] as Attempt;
  if (attempt.killedFor === "kill") return `the kill -9 at step ${lastStep(attempt)}`;
  return index === 0 && (lastStep(attempt) ?? -1) >= preempt
    ? `the preemption at step ${preempt}`
    : "an interruption by the scheduler";
}

/** What a pass does not promise. */
function caveats({ preempt }: Schedule, attempts: readonly Attempt[], resumedFrom: readonly number[]): string[] {
  const [first] = attempts as [Attempt];
  if (first.killedFor || !resumedFrom.some((step) => step >= preempt && step <= (lastStep(first) as number))) {
    return [
      `warning: The program did not save and stop on the preemption at step ${preempt}, so a real one loses the work since its last checkpoint. Have it do so when Reporter.should_stop() is true.`,
    ];
  }
  if (new Set(resumedFrom).size > 1) return [];
  return ["Only the preemption's checkpoint was tried. To try a regular one too, save more often or raise --steps."];
}
