import { readFileSync } from "node:fs";
import { markers } from "../../../schemas/run.ts";
import { unlessMissing } from "../../../src/base/missing.ts";
import type { RunFolder } from "../../../src/runs/store/folder.ts";
import type { SupervisedJob } from "../../../src/supervisor/supervisor.ts";

/** The run's latest attempt, and the first that this submission began. Undefined if another has resumed the run since. */
export function ownAttempts(
  run: RunFolder,
  submission: string,
): Pick<SupervisedJob, "launch" | "firstAttempt"> | undefined {
  const isOwn = (attempt: number): boolean =>
    unlessMissing(() => readFileSync(run.attemptPath(attempt, markers.submission), "utf8")) === submission;
  const attempt = run.latestAttempt();
  const plan = run.plan(attempt);
  if (!isOwn(attempt)) return undefined;
  let firstAttempt = attempt;
  while (isOwn(firstAttempt - 1)) firstAttempt--;
  return { launch: { run, attempt, plan }, firstAttempt };
}
