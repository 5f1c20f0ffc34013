import type { StopRequest } from "../../schemas/run.ts";
import { EnvironmentError } from "../../src/base/errors.ts";
import { shellQuote } from "../../src/base/shell.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import type { LoginNode } from "../remote/login-node.ts";
import { runPath } from "../remote/paths.ts";
import { jobOf } from "./handle.ts";
import { addressJobs } from "./poll.ts";
import { shellSource } from "./shell-source.ts";
import { killWorkers } from "./signals.ts";

export async function stop(login: LoginNode, runs: readonly RunFolder[], request: StopRequest): Promise<void> {
  const jobs = runs.map((run) => {
    const job = jobOf(run);
    if (job?.id) return job;
    throw new EnvironmentError(`${run.id} is still being submitted. Try again in a moment.`);
  });
  if (jobs.length === 0) return;
  const ids = jobs.map(({ id }) => id as string);
  await login.ask("stop the job", [
    shellSource("login-node"),
    ...addressJobs(jobs),
    `request=${shellQuote(JSON.stringify(request))}`,
    ...runs.map((run) => `request_stop ${runPath(run.record)} "$request"`),
    request.force ? killWorkers(ids, request) : "",
    // A stalled job keeps its nodes, since it may restart.
    request.reason === "stalled" ? "true" : `scancel --quiet ${ids.join(" ")}`,
  ]);
  for (const run of runs) {
    const attempt = run.latestAttempt();
    if (!run.stopRequest(attempt)) run.requestStop(attempt, request);
  }
}
