import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { jobSettingsSchema } from "../../../schemas/job.ts";
import { siteOf } from "../../../src/audience/site.ts";
import { expandHome } from "../../../src/base/home.ts";
import { signalExitCode } from "../../../src/base/signals.ts";
import type { CallbackAccess } from "../../../src/runs/judging/callback-code.ts";
import { RunFolder } from "../../../src/runs/store/folder.ts";
import { Heartbeat } from "../../../src/runs/store/heartbeat.ts";
import { policyFrom } from "../../../src/supervisor/policy.ts";
import { Supervisor } from "../../../src/supervisor/supervisor.ts";
import { ownAttempts } from "../../remote/job/own-attempts.ts";
import { type JobRequest, SlurmJobControl } from "./job-control.ts";

interface JobArguments extends Pick<JobRequest, "command" | "scriptFailure" | "notice"> {
  runDir: string;
  /** `jobs/NAME/PART.json` in the cluster's folder. */
  settingsFile: string;
  library: CallbackAccess["library"];
}

/** Begins to supervise the run from inside its job. It returns undefined if another job has resumed the run since. */
export function superviseJob({ runDir, settingsFile, library, ...request }: JobArguments): Supervisor | undefined {
  const settings = jobSettingsSchema.parse(JSON.parse(readFileSync(settingsFile, "utf8")));
  const attempts = ownAttempts(new RunFolder(runDir), settings.submission);
  if (!attempts) return undefined;

  const policy = {
    ...policyFrom({
      ...attempts.launch.plan.launcher,
      grace: settings.grace_seconds,
      max_requeues: settings.max_requeues,
    }),
    scheduler: { warningExitCode: signalExitCode(`SIG${settings.signal}`) },
  };
  return new Supervisor({
    ...attempts,
    policy,
    control: new SlurmJobControl({ ...request, settings, dir: resolve(settingsFile, "../../..") }),
    access: { library, trust: true },
    heartbeat: new Heartbeat(),
    storesStatus: false,
    site: () => ({
      ...siteOf(attempts.launch.run, expandHome(settings.python)),
      env: { ...process.env, ...settings.env },
    }),
    warn: (message) => request.notice(`warning: ${message}`),
  });
}
