import { shellQuote } from "../../src/base/shell.ts";
import type { JobRecord } from "./handle.ts";
import type { SlurmLogin } from "./login.ts";
import { loginNodeFunctions } from "./login.ts";
import { hasEnded, type JobRow, parseRows } from "./slurm-state.ts";

/** When many jobs fail in the same way, a few of their logs are enough to show why. */
const MOST_LOGS = 20;

/** A job, and its run's folder relative to the cluster's `dir`. */
export interface AskedJob {
  job: JobRecord;
  path: string;
  attempt: number;
}

export interface Explanations {
  history: Map<string, JobRow>;
  /** For each submission, a run that it waited for and that has not succeeded. */
  blockers: Map<string | undefined, string>;
  /** The end of each job's own log, by the path of its run. */
  logs: Map<string | undefined, string>;
}

/**
 * Asks about jobs that are gone without an exit record. sacct lags, so it is believed only if it says that a job ended.
 */
export async function askWhy(login: SlurmLogin, gone: readonly AskedJob[]): Promise<Explanations> {
  const lines = [
    loginNodeFunctions(),
    ...addressJobs(gone.map(({ job }) => job)),
    `SLURM_BITSTR_LEN=0 send_result history sacct -nPX --jobs="$recipe_ids" --format=JobID,State,ExitCode,JobName`,
    ...new Set(gone.map(({ job }) => `send_blocker ${job.submission}`)),
    ...gone.slice(0, MOST_LOGS).map(({ path }) => `send_log ${path}`),
  ];
  const [accounting, ...parts] = gone.length > 0 ? await login.ask("ask sacct", lines) : [];
  const texts = (kind: string): Map<string | undefined, string> =>
    new Map(parts.filter(({ label }) => label[0] === kind).map(({ label, data }) => [label[1], `${data}`]));
  return {
    history: new Map([...parseRows(`${accounting?.data}`)].filter(([, row]) => hasEnded(row))),
    blockers: texts("blocker"),
    logs: texts("log"),
  };
}

/** Returns the paths of the runs whose supervisors still write a heartbeat. It is used when Slurm does not answer. */
export async function askHeartbeats(
  login: SlurmLogin,
  doubtful: readonly AskedJob[],
): Promise<Set<string | undefined>> {
  const attempts = doubtful.map(({ path, attempt }) => `${path}/attempts/${attempt}`);
  const lines = [loginNodeFunctions(), `send_beats ${attempts.join(" ")}`];
  const parts = attempts.length > 0 ? await login.ask("look for signs of life", lines) : [];
  return new Set(parts.map(({ label }) => label[1]?.replace(/\/attempts\/\d+$/, "")));
}

/** Lines that set `$recipe_ids`, with an array named once, and point Slurm's commands at the right cluster. */
export function addressJobs(jobs: readonly JobRecord[]): string[] {
  const ids = new Set(jobs.flatMap(({ id }) => id?.replace(/_.*/, "") ?? []));
  const clusters = new Set(jobs.flatMap(({ federated }) => federated ?? []));
  const choice = clusters.size > 0 ? [`export SLURM_CLUSTERS=${shellQuote([...clusters].join())}`] : [];
  // Users set these to filter their own listings.
  return [`recipe_ids=${[...ids].join()}`, ...choice, 'unset "${!SQUEUE_@}" "${!SCANCEL_@}"'];
}
