import type { StopRequest } from "../../schemas/run.ts";
import { EnvironmentError } from "../../src/base/errors.ts";
import { shellQuote } from "../../src/base/shell.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import type { LoginNode } from "../remote/login-node.ts";
import { runPath } from "../remote/paths.ts";
import { jobOf } from "./handle.ts";
import { loginNodeFunctions } from "./shell-source.ts";
import { addressJobs } from "./slurm-questions.ts";

export async function stop(login: LoginNode, runs: readonly RunFolder[], request: StopRequest): Promise<void> {
  const jobs = runs.map((run) => {
    const job = jobOf(run);
    if (job?.id) return job;
    throw new EnvironmentError(`${run.id} is still being submitted. Try again in a moment.`);
  });
  if (jobs.length === 0) return;
  const ids = jobs.map(({ id }) => id as string);
  await login.ask("stop the job", [
    loginNodeFunctions(),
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

/** Bash that has `shell/task.sh` kill the workers, once `stop.json` is written. URG makes Python print its stacks. */
function killWorkers(jobIds: readonly string[], { reason }: StopRequest): string {
  // By number, since scancel does not know WINCH by name.
  const send = (signal: string): string =>
    `scancel --quiet --state=RUNNING --signal=$(kill -l ${signal}) ${jobIds.join(" ")}`;
  return reason === "stalled" ? `${send("URG")}; sleep 1; ${send("WINCH")}` : send("WINCH");
}
