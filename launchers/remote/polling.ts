// The parts of polling that all kinds of cluster share.
import { isAlive, isOfEarlierBoot } from "../../src/base/process-identity.ts";
import type { JobState } from "../../src/runs/launcher.ts";
import { RunFolder } from "../../src/runs/store/folder.ts";
import { type BaseJob, type JobReader, recordLoss } from "./handle.ts";
import { Mirror } from "./mirror.ts";
import type { Part } from "./ssh/parts.ts";

/** The most events that one remote command brings. */
const BUDGET_BYTES = 32 << 20;

/** A run about which its cluster has to be asked. */
export interface Polled<Job extends BaseJob> {
  mirror: Mirror;
  job: Job;
  /** Whether the process that submits the job is still at work. */
  submitting: boolean;
}

/** The run's state, if its local folder settles that. */
export function lookLocally<Job extends BaseJob>(
  run: RunFolder,
  jobOf: JobReader<Job>,
  isSubmitted: (job: Job) => boolean,
): JobState | Polled<Job> {
  const mirror = new Mirror(run);
  const recorded = run.exit(mirror.attempt);
  if (recorded && !recorded.next) return { phase: "ended" };
  const owner = run.owner(mirror.attempt);
  const isCurrent = (job: Job): boolean => !owner || job.attempt === mirror.attempt;
  const known = jobOf(run);
  if (known && isSubmitted(known) && isCurrent(known)) return { mirror, job: known, submitting: false };

  // Another process is submitting, or was. Check that it is alive before reading, so that nothing it wrote is missed.
  const submitting = owner !== undefined && isAlive(owner) !== false && !isOfEarlierBoot(owner);
  const job = jobOf(new RunFolder(run.dir));
  if (job && isCurrent(job)) return { mirror, job, submitting: submitting && !isSubmitted(job) };
  return unsubmitted(mirror, submitting ? "busy" : "done");
}

/** The state of a run that has no job, given what `send_submission` says of its submission. */
export function unsubmitted({ run, attempt }: Mirror, submission: string | undefined): JobState {
  if (submission === "busy") return { phase: "pending", detail: "being submitted" };
  if (submission === "stuck") return { phase: "unknown", detail: "the submission began, and never ended" };
  recordLoss(run, attempt, "the job was never submitted");
  return { phase: "ended" };
}

/** Lines that ask how these submissions stand. One whose process has died is kept from ever beginning. */
export function submissionQuestions(polled: readonly Polled<BaseJob>[]): string[] {
  return [
    ...new Set(polled.map(({ job, submitting }) => `send_submission ${job.submission} ${submitting ? "" : "abandon"}`)),
  ];
}

/**
 * Brings the mirrors up to date. `ask` runs the lines that it is given, and the first time it may run others before them.
 * The parts that answer those are returned.
 */
export async function readMirrors(
  polled: readonly Polled<BaseJob>[],
  ask: (lines: string[], isFirst: boolean) => Promise<Part[]>,
): Promise<Part[]> {
  let answers: Part[] | undefined;
  for (;;) {
    const requests = polled.map(({ mirror }, index) => mirror.request(index));
    const parts = await ask(["send_text files ''", `recipe_budget=${BUDGET_BYTES}`, ...requests], !answers);
    const start = parts.findIndex(({ label }) => label[0] === "files");
    answers ??= parts.slice(0, start);
    for (const part of parts.slice(start + 1)) polled[Number(part.label[1])]?.mirror.take(part);
    if (parts.at(-1)?.label[0] !== "more" || polled.some(({ mirror }) => mirror.isHeldUp)) return answers;
  }
}
