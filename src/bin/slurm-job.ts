// The supervisor inside a Slurm job: node job.mjs SETTINGS SCRIPT_FAILURE SIGNAL COMMAND...
import { superviseJob } from "../../launchers/slurm/job/supervise.ts";
import * as library from "../index.ts";
import { notice, outliveStrayErrors } from "./unattended.ts";

export function superviseSlurmJob([
  settingsFile = "",
  scriptFailure,
  earlySignal,
  ...command
]: string[]): Promise<number> {
  const runDir = process.env.RECIPE_RUN_DIR ?? "";
  const supervisor = superviseJob({ runDir, settingsFile, library, command, scriptFailure, notice });
  if (!supervisor) throw new Error("another job has resumed this run, so this one has nothing to do");
  // The job's script passes the warning on as WINCH, because Node opens its debugger on a USR1 that comes too early.
  for (const signal of ["SIGWINCH", "SIGUSR1", "SIGUSR2"]) {
    process.on(signal, () => supervisor.observe({ type: "signal", signal: "warning" }));
  }
  for (const signal of ["SIGTERM", "SIGINT"]) {
    process.on(signal, () => supervisor.observe({ type: "signal", signal: "term" }));
  }
  if (earlySignal === "warning" || earlySignal === "term") supervisor.observe({ type: "signal", signal: earlySignal });
  outliveStrayErrors();
  return supervisor.published.then(() => supervisor.done);
}
