import type { StopRequest } from "../../schemas/run.ts";
import { EnvironmentError } from "../../src/base/errors.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { noteStop, stopRequests } from "../remote/submit.ts";
import { jobOf } from "./handle.ts";
import type { SlurmLogin } from "./login.ts";
import { loginNodeFunctions } from "./login.ts";
import { addressJobs } from "./slurm-questions.ts";

export async function stop(login: SlurmLogin, runs: readonly RunFolder[], request: StopRequest): Promise<void> {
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
    ...stopRequests(runs, request),
    request.force ? killWorkers(ids, request) : "",
    // A stalled job keeps its nodes, since it may restart.
    request.reason === "stalled" ? "true" : `scancel --quiet ${ids.join(" ")}`,
  ]);
  noteStop(runs, request);
}

/** Bash that has `shell/task.sh` kill the workers, once `stop.json` is written. URG makes Python print its stacks. */
function killWorkers(jobIds: readonly string[], { reason }: StopRequest): string {
  // The signal is given by number, since scancel does not know WINCH by name.
  const send = (signal: string): string =>
    `scancel --quiet --state=RUNNING --signal=$(kill -l ${signal}) ${jobIds.join(" ")}`;
  return reason === "stalled" ? `${send("URG")}; sleep 1; ${send("WINCH")}` : send("WINCH");
}
