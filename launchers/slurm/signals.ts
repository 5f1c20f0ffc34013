import type { StopRequest } from "../../schemas/run.ts";

/** Bash that has `run_task` in `shell/job.sh` kill the workers, once `stop.json` is written. URG dumps Python's stacks. */
export function killWorkers(jobIds: readonly string[], { reason }: StopRequest): string {
  // By number, since scancel does not know WINCH by name.
  const send = (signal: string): string =>
    `scancel --quiet --state=RUNNING --signal=$(kill -l ${signal}) ${jobIds.join(" ")}`;
  return reason === "stalled" ? `${send("URG")}; sleep 1; ${send("WINCH")}` : send("WINCH");
}
