import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { jobSettingsSchema } from "../../../schemas/job.ts";
import { markers } from "../../../schemas/run.ts";
import { unlessMissing } from "../../../src/base/missing.ts";
import { signalExitCode } from "../../../src/base/signals.ts";
import type { CallbackAccess } from "../../../src/runs/judging/callback-code.ts";
import { RunFolder } from "../../../src/runs/store/folder.ts";
import { Heartbeat } from "../../../src/runs/store/heartbeat.ts";
import { policyFrom } from "../../../src/supervisor/policy.ts";
import { Supervisor } from "../../../src/supervisor/supervisor.ts";
import { type JobRequest, SlurmMeans } from "./means.ts";

interface JobArguments extends Pick<JobRequest, "command" | "scriptFailure" | "notice"> {
  runDir: string;
  /** `jobs/NAME/PART.json` in the cluster's folder. */
  settingsFile: string;
  library: CallbackAccess["library"];
}

/** Begins to supervise the run from inside its job. It gives nothing if another job has resumed the run since. */
export function superviseJob({ runDir, settingsFile, library, ...request }: JobArguments): Supervisor | undefined {
  const settings = jobSettingsSchema.parse(JSON.parse(readFileSync(settingsFile, "utf8")));
  const run = new RunFolder(runDir);
  const submissionOf = (attempt: number): string | undefined =>
    unlessMissing(() => readFileSync(run.attemptPath(attempt, markers.submission), "utf8"));
  const attempt = run.latestAttempt();
  const plan = run.plan(attempt);
  if (submissionOf(attempt) !== settings.submission) return undefined;
  let firstAttempt = attempt;
  while (submissionOf(firstAttempt - 1) === settings.submission) firstAttempt--;

  const policy = {
    ...policyFrom({ ...plan.launcher, grace: settings.grace_seconds, max_requeues: settings.max_requeues }),
    scheduler: { warningExitCode: signalExitCode(`SIG${settings.signal}`) },
  };
  return new Supervisor({
    launch: { run, attempt, plan },
    firstAttempt,
    policy,
    means: new SlurmMeans({ ...request, settings, dir: resolve(settingsFile, "../../..") }),
    access: { library, trust: true },
    heartbeat: new Heartbeat(),
    storesStatus: false,
  });
}
