import { isAbsolute } from "node:path";
import type { Plan } from "../../schemas/plan.ts";
import type { Session } from "../api/session.ts";
import { type Dialog, withoutRepeats } from "../base/dialog.ts";
import { isRecipeError } from "../base/errors.ts";
import { counted, some } from "../base/wording.ts";
import { withoutAudience } from "../runs/audience.ts";
import { eventsOf } from "../runs/events/history.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import type { Attempt } from "./attempts.ts";
import { Baseline } from "./baseline.ts";
import { rehearsalPlan } from "./plan.ts";
import { RehearsalRuns, type RunSettings } from "./runs.ts";
import { FEWEST_STEPS, scheduleFor } from "./schedule.ts";
import { type Ended, judge, type Verdict } from "./verdict.ts";

export interface Rehearsal extends Verdict {
  /** The runs that show the failure. All others have been removed. */
  kept: RunFolder[];
}

/** Finds out whether a plan survives preemption, by comparing an interrupted run of its first steps with unbroken ones. */
export async function rehearse(session: Session, plan: Plan, steps: number, settings: RunSettings): Promise<Rehearsal> {
  // Each launch would show the same notices about the same code and machine.
  const dialog = withoutRepeats(session.dialog);
  const runs = await RehearsalRuns.open(
    { ...session, dialog, workspace: withoutAudience(session.workspace) },
    plan,
    settings,
  );
  let kept: RunFolder[] = [];
  try {
    const verdict = await runAndJudge(runs, plan, steps, dialog);
    if (verdict.result === "failed") kept = runs.all;
    else if (verdict.crash) kept = runs.all.slice(-1);
    return { ...verdict, notes: [...(verdict.notes ?? []), ...strayCheckpoints(runs.all)], kept };
  } finally {
    await runs.close(kept);
  }
}

async function runAndJudge(runs: RehearsalRuns, plan: Plan, steps: number, dialog: Dialog): Promise<Verdict> {
  const unbroken: Attempt[] = [];
  for (const notice of [`Running the first ${steps} steps unbroken.`, "Running them again, to learn the noise."]) {
    dialog.notice(notice);
    const ended = await runs.start(rehearsalPlan(plan, { steps }));
    const obstacle = obstacleIn(ended, unbroken[0]);
    if (obstacle) return obstacle;
    unbroken.push(ended.attempts[0] as Attempt);
    const defect = baselineOf(unbroken).defect();
    if (defect) return { result: "inconclusive", message: defect };
  }

  const schedule = scheduleFor(unbroken[0] as Attempt);
  dialog.notice(`Running them with a preemption at step ${schedule.preempt} and a kill -9 at step ${schedule.kill}.`);
  let ended = await runs.start(rehearsalPlan(plan, schedule));
  // Until it is preempted, this run is a third sample of the noise.
  const [first] = ended.attempts as [Attempt];
  const baseline = baselineOf([...unbroken, { steps: first.steps.filter(({ step }) => step <= schedule.preempt) }]);
  const defect = baseline.defect();
  if (defect) return { result: "inconclusive", message: defect };
  for (;;) {
    const verdict = judge(baseline, schedule, ended);
    if (verdict) return verdict;
    try {
      ended = await runs.resume();
    } catch (error) {
      if (!isRecipeError(error) || error.exitCode !== 2) throw error;
      return { result: "failed", message: `the interrupted run cannot be resumed. ${error.message}` };
    }
  }
}

function baselineOf(attempts: readonly Pick<Attempt, "steps">[]): Baseline {
  const [first = [], ...repeats] = attempts.map(({ steps }) => steps);
  return new Baseline(first, repeats);
}

/** What keeps a run from serving as an unbroken one. `earlier` is the one before it. */
function obstacleIn({ attempts, status, evidence }: Ended, earlier: Attempt | undefined): Verdict | undefined {
  const inconclusive = (message: string): Verdict => ({ result: "inconclusive", message });
  const [{ steps, killedFor }] = attempts as [Attempt];
  const howToReport = "Report each step with Reporter.step(), or for Lightning and Transformers set attach: true.";
  if (attempts.length > 1) return inconclusive("the scheduler interrupted a run that was to be unbroken. Try again.");
  if (!killedFor && status.state !== "succeeded" && status.state !== "stopped") {
    const verdict = inconclusive(`a run ended early although nothing interrupted it: ${status.message}`);
    return { ...verdict, crash: { evidence }, notes: /start_timeout/.test(status.message) ? [howToReport] : [] };
  }
  if (steps.length === 0 && !earlier) return inconclusive(`the program reported no steps. ${howToReport}`);
  if (earlier && steps[0]?.step !== earlier.steps[0]?.step) {
    return inconclusive(
      "the second unbroken run did not start where the first did, so it has probably loaded the first one's checkpoint. Have the program save under ${run:dir}, and load Reporter().last_checkpoint.",
    );
  }
  if (steps.length >= FEWEST_STEPS) return undefined;
  return inconclusive(
    `the program ended after ${counted(steps.length, "step")}, and a rehearsal needs ${FEWEST_STEPS}.`,
  );
}

function strayCheckpoints(runs: readonly RunFolder[]): string[] {
  const paths = runs.flatMap((run) =>
    [...eventsOf(run)].flatMap((event) =>
      event.type === "checkpoint" && isAbsolute(event.path ?? "") ? [`${event.path}`] : [],
    ),
  );
  if (paths.length === 0) return [];
  return [
    `warning: The program saved checkpoints outside its run's folder, and they are not removed: ${some([...new Set(paths)])}.`,
  ];
}
