// The supervisor inside a Slurm job, as one bundled file: node job.mjs SETTINGS SCRIPT_FAILURE SIGNAL COMMAND...
import { writeSync } from "node:fs";
import { superviseJob } from "../../launchers/slurm/job/supervise.ts";
import { unlessDiskFails } from "../base/disk-failure.ts";
import { messageOf } from "../base/errors.ts";
import * as library from "../index.ts";

const notice = (message: string): void => void unlessDiskFails(() => writeSync(2, `${message}\n`));
const [settingsFile = "", scriptFailure, earlySignal, ...command] = process.argv.slice(2);

try {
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
  // What a callback throws from a timer of its own, or a log on a full disk, must not end the supervision.
  process.on("uncaughtException", (error) => notice(`warning: an error outside the run's checks: ${error?.stack}`));
  // A callback may have left a timer or a socket open.
  process.exit(await supervisor.done);
} catch (error) {
  notice(`error: ${messageOf(error)}`);
  process.exit(1);
}
