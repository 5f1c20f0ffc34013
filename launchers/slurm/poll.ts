import { isAlive } from "../../src/base/process-identity.ts";
import { shellQuote } from "../../src/base/shell.ts";
import type { JobState } from "../../src/runs/launcher.ts";
import { RunFolder } from "../../src/runs/store/folder.ts";
import type { LoginNode } from "../remote/login-node.ts";
import { Mirror } from "../remote/mirror.ts";
import { runPath } from "../remote/paths.ts";
import type { Part } from "../remote/ssh/parts.ts";
import { type JobRecord, jobOf, recordJob, withId } from "./handle.ts";
import { loginNodeFunctions } from "./shell-source.ts";
import { findJobRow, hasEnded, isRevoked, type JobRow, jobState, parseRows } from "./slurm-state.ts";

/** The most events that one remote command brings. */
const BUDGET_BYTES = 32 << 20;

/** Of many jobs that fail in one way, a few logs say enough. */
const MOST_LOGS = 20;

type Texts = Map<string | undefined, string>;

interface Polled {
  mirror: Mirror;
  job: JobRecord;
  /** Whether the process that submits the job is still at work. */
  submitting: boolean;
}

/** The state of each run, or undefined where it depends on a Slurm that does not answer; `trouble` then says why. */
export async function poll(
  login: LoginNode,
  runs: readonly RunFolder[],
): Promise<{ states: (JobState | undefined)[]; trouble?: string }> {
  const local = runs.map(lookLocally);
  const polled = local.filter((entry) => "mirror" in entry);
  const answers = polled.length > 0 ? await askCluster(login, polled) : [];
  const said = (kind: string): Part[] => answers.filter(({ label }) => label[0] === kind);

  const ids = new Map(said("id").map(({ label, data }) => [`${label[1]} ${label[2]}`, `${data}`]));
  for (const entry of polled) {
    const printed = entry.job.id ? undefined : ids.get(`${entry.job.submission} ${entry.job.part}`);
    if (!printed) continue;
    entry.job = withId(entry.job, printed);
    if (!entry.submitting) recordJob(entry.mirror.run, entry.job);
  }

  const [queue] = said("queue");
  const failed = queue && queue.label[1] !== "0" && !queue.data.includes("Invalid job id");
  const trouble = failed ? `Slurm does not answer: ${queue.data}` : undefined;
  const rows = parseRows(`${queue?.data ?? ""}`);
  const isUnexplained = ({ mirror: { exit }, job }: Polled): boolean => {
    const row = findJobRow(job, rows);
    return job.id !== undefined && (!row || hasEnded(row)) && (!exit || exit.next !== undefined);
  };
  const isOutOfSight = ({ mirror: { exit }, job }: Polled): boolean =>
    job.id !== undefined && !exit && (trouble !== undefined || isRevoked(findJobRow(job, rows)));
  const beating = await askHeartbeats(login, polled.filter(isOutOfSight));
  const { history, blockers, logs } = await askWhy(login, trouble ? [] : polled.filter(isUnexplained));
  const submissions = new Map(said("submission").map(({ label, data }) => [label[1], `${data}`]));

  const states = local.map((entry) => {
    if (!("mirror" in entry)) return entry;
    const { job, mirror } = entry;
    const { run, attempt, exit } = mirror;
    if (!job.id) return unsubmitted(mirror, submissions.get(job.submission));
    if (beating.has(entry)) return { phase: "running" as const, detail: trouble ?? `job ${job.id}` };
    if (trouble && (!exit || exit.next)) return undefined;
    const row = findJobRow(job, rows) ?? findJobRow(job, history);
    const state = jobState({
      id: job.id,
      row,
      exit,
      cancelled: (run.stopRequest(attempt)?.reason ?? "stalled") !== "stalled",
      blocker: blockers.get(job.submission),
      log: logs.get(runPath(run.record)),
    });
    if (state.exit) run.setExit(attempt, state.exit);
    return state;
  });
  return { states, trouble };
}

function lookLocally(run: RunFolder): JobState | Polled {
  const mirror = new Mirror(run);
  const recorded = run.exit(mirror.attempt);
  if (recorded && !recorded.next) return { phase: "ended" };
  const owner = run.owner(mirror.attempt);
  const isCurrent = (job: JobRecord | undefined) => job !== undefined && (!owner || job.attempt === mirror.attempt);
  const known = jobOf(run);
  if (known?.id && isCurrent(known)) return { mirror, job: known, submitting: false };

  // Another process is submitting, or was. Whether it lives is asked first, so that what it wrote is not missed.
  const submitting = owner !== undefined && isAlive(owner) !== false;
  const job = jobOf(new RunFolder(run.dir));
  if (job && isCurrent(job)) return { mirror, job, submitting };
  return unsubmitted(mirror, submitting ? "busy" : "done");
}

function unsubmitted({ run, attempt }: Mirror, submission: string | undefined): JobState {
  if (submission === "busy") return { phase: "pending", detail: "being submitted" };
  if (submission === "stuck") return { phase: "unknown", detail: "the submission began, and never ended" };
  run.setExit(attempt, { code: 1, time: Date.now() / 1000, cause: "lost", message: "the job was never submitted" });
  return { phase: "ended" };
}

/** Slurm is asked first and the files are read after, so that nothing is missing from a job that has ended. */
async function askCluster(login: LoginNode, polled: readonly Polled[]): Promise<Part[]> {
  const unheard = polled.filter(({ job }) => !job.id);
  const submissions = unheard.map(
    ({ job, submitting }) => `send_submission ${job.submission} ${submitting ? "" : "abandon"}`,
  );
  for (;;) {
    const parts = await login.ask("ask about the jobs", [
      loginNodeFunctions(),
      ...addressJobs(polled.map(({ job }) => job)),
      ...new Set(submissions),
      "send_queue",
      `recipe_budget=${BUDGET_BYTES}`,
      ...polled.map(({ mirror }, index) => mirror.request(index)),
    ]);
    const answers = parts.filter(({ label }) => ["submission", "id", "queue"].includes(label[0] as string));
    for (const part of parts.slice(answers.length)) polled[Number(part.label[1])]?.mirror.take(part);
    if (parts.at(-1)?.label[0] !== "more" || polled.some(({ mirror }) => mirror.isHeldUp)) return answers;
  }
}

/** Those of these runs whose supervisors give signs of life, for when Slurm cannot say. */
async function askHeartbeats(login: LoginNode, doubtful: readonly Polled[]): Promise<Set<Polled>> {
  const paths = doubtful.map(({ mirror }) => `${runPath(mirror.run.record)}/attempts/${mirror.attempt}`);
  const lines = [loginNodeFunctions(), `send_beats ${paths.join(" ")}`];
  const parts = paths.length > 0 ? await login.ask("look for signs of life", lines) : [];
  const beating = new Set(parts.map(({ label }) => label[1]));
  return new Set(doubtful.filter((_, index) => beating.has(paths[index])));
}

/** About jobs that are gone without an exit record. sacct lags, so it is believed only where it says that a job has ended. */
async function askWhy(
  login: LoginNode,
  gone: readonly Polled[],
): Promise<{ history: Map<string, JobRow>; blockers: Texts; logs: Texts }> {
  const lines = [
    loginNodeFunctions(),
    ...addressJobs(gone.map(({ job }) => job)),
    `SLURM_BITSTR_LEN=0 send_result history sacct -nPX --jobs="$recipe_ids" --format=JobID,State,ExitCode,JobName`,
    ...new Set(gone.map(({ job }) => `send_blocker ${job.submission}`)),
    ...gone.slice(0, MOST_LOGS).map(({ mirror }) => `send_log ${runPath(mirror.run.record)}`),
  ];
  const [accounting, ...parts] = gone.length > 0 ? await login.ask("ask sacct", lines) : [];
  const texts = (kind: string): Texts =>
    new Map(parts.filter(({ label }) => label[0] === kind).map(({ label, data }) => [label[1], `${data}`]));
  return {
    history: new Map([...parseRows(`${accounting?.data}`)].filter(([, row]) => hasEnded(row))),
    blockers: texts("blocker"),
    logs: texts("log"),
  };
}

/** Lines that set `$recipe_ids`, with an array named once, and point Slurm's commands at the right cluster. */
export function addressJobs(jobs: readonly JobRecord[]): string[] {
  const ids = new Set(jobs.flatMap(({ id }) => id?.replace(/_.*/, "") ?? []));
  const clusters = new Set(jobs.flatMap(({ federated }) => federated ?? []));
  const choice = clusters.size > 0 ? [`export SLURM_CLUSTERS=${shellQuote([...clusters].join())}`] : [];
  // Users set these to filter their own listings.
  return [`recipe_ids=${[...ids].join()}`, ...choice, 'unset "${!SQUEUE_@}" "${!SCANCEL_@}"'];
}
