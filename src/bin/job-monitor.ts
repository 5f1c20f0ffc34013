// Runs inside a Slurm job, as one bundled file: node job-monitor.mjs RUN_DIR JOB_ID
import { writeFileSync } from "node:fs";
import { watchJob } from "../../launchers/slurm/watch.ts";
import * as library from "../index.ts";
import { RunFolder } from "../runs/store/folder.ts";

// Slurm signals every process of a job, and the workers' last events are still to come.
for (const signal of ["SIGTERM", "SIGINT", "SIGUSR1", "SIGUSR2"]) process.on(signal, () => {});

const [dir, jobId] = process.argv.slice(2) as [string, string];
const run = new RunFolder(dir);
const verdict = await watchJob(run, jobId, library);
writeFileSync(run.attemptPath(run.latestAttempt(), "verdict"), verdict);
// A callback may have left a timer or a socket open.
process.exit(0);
