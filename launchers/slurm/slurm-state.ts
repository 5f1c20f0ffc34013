import type { ExitRecord } from "../../schemas/run.ts";
import type { JobState } from "../../src/runs/launcher.ts";
import type { JobRecord } from "./handle.ts";

/** A row of squeue or sacct. */
export interface JobRow {
  state: string;
  /** squeue's reason, or sacct's exit code. */
  note: string;
  name: string;
}

/** Reads rows of `ID|STATE|NOTE|NAME`, by id. A row for a range of array tasks counts for each of them. */
export function parseRows(text: string): Map<string, JobRow> {
  const rows = new Map<string, JobRow>();
  for (const match of text.matchAll(/^(\d+)(?:_(\S+?))?\|([A-Z_]+)[^|\n]*\|([^|\n]*)\|(.*)$/gm)) {
    const [, id = "", tasks, state = "", note = "", name = ""] = match;
    const ids = tasks === undefined ? [id] : expandTasks(tasks).map((task) => `${id}_${task}`);
    // sacct may keep a task in a range after it has got a row of its own.
    for (const each of ids)
      if (!(tasks?.startsWith("[") || state === "REVOKED") || !rows.has(each)) rows.set(each, { state, note, name });
  }
  return rows;
}

/** `3`, or `[0-4,7,10-20:2%5]` */
function expandTasks(tasks: string): number[] {
  return [...tasks.replace(/%\d+/, "").matchAll(/(\d+)(?:-(\d+))?(?::(\d+))?/g)].flatMap(([, from, to, step]) => {
    const [first, stride] = [Number(from), Number(step ?? 1)];
    const length = Math.floor((Number(to ?? from) - first) / stride) + 1;
    return Array.from({ length }, (_, index) => first + index * stride);
  });
}

/** An array of which no task ever started has one row, under its bare id. */
export function findJobRow(job: JobRecord | undefined, rows: ReadonlyMap<string, JobRow>): JobRow | undefined {
  const row = job?.id ? (rows.get(job.id) ?? rows.get(job.id.replace(/_.*/, ""))) : undefined;
  return row?.name === job?.name ? row : undefined;
}

const RUNNING = new Set(["RUNNING", "COMPLETING", "SIGNALING", "STAGE_OUT", "RESIZING"]);
const ENDED: Record<string, [ExitRecord["cause"], string]> = {
  COMPLETED: ["lost", "ended without its exit record"],
  FAILED: ["lost", "failed before it could write its exit record"],
  CANCELLED: ["cancelled", "was cancelled"],
  TIMEOUT: ["timeout", "ran out of time"],
  DEADLINE: ["timeout", "missed its deadline"],
  PREEMPTED: ["preempted", "was preempted"],
  OUT_OF_MEMORY: ["lost", "ran out of memory"],
  NODE_FAIL: ["lost", "lost a node"],
  BOOT_FAIL: ["lost", "got a node that did not boot"],
};

export function hasEnded(row: JobRow): boolean {
  return row.state in ENDED;
}

/** In a federation, this is the state of a job that another of its clusters has taken over. */
export function isRevoked(row: JobRow | undefined): boolean {
  return row?.state === "REVOKED";
}

export interface Evidence {
  id: string;
  /** Undefined if Slurm has forgotten the job. */
  row: JobRow | undefined;
  /** The job's own exit record. If that has `next`, the job expected another attempt. */
  exit: ExitRecord | undefined;
  /** We asked Slurm to end the job. */
  cancelled: boolean;
  /** A run that the job waited for, and that has not succeeded. */
  blocker?: string;
  /** The end of the job's own log. */
  log?: string;
}

/** Works out a job's state from its own exit record if there is one, and otherwise from Slurm's. */
export function jobState({ id, row, exit, cancelled, blocker, log }: Evidence): JobState {
  if (exit && !exit.next) return { phase: "ended", exit };
  if (row && !hasEnded(row)) {
    if (RUNNING.has(row.state) && (!exit || exit.next === "restart")) return { phase: "running", detail: `job ${id}` };
    if (isRevoked(row)) return { phase: "pending", detail: `job ${id} is with another cluster of the federation` };
    const state = row.state.toLowerCase().replace("running", "starting");
    const reason = row.state === "PENDING" ? row.note.replace(/^None$/, "queued") : state;
    return {
      phase: "pending",
      detail: `job ${id}${exit && exit.next !== "restart" ? " was requeued" : ""}: ${reason}`,
    };
  }

  const end = (cause: ExitRecord["cause"], message: string): JobState => ({
    phase: "ended",
    exit: { code: exit?.code ?? 1, time: Date.now() / 1000, cause, message },
  });
  if (blocker && !cancelled) return end("cancelled", `not started, because ${blocker} had not succeeded`);
  if (row && !(exit && row.state === "FAILED")) {
    const [cause, what] = ENDED[row.state] as (typeof ENDED)[string];
    const logEnd = log && row.state === "FAILED" ? `. The end of its log:\n${log}` : "";
    return end(cause, `job ${id} ${what}${cause === "lost" ? ` (Slurm says ${row.state}, ${row.note})${logEnd}` : ""}`);
  }
  if (cancelled) return end("cancelled", `job ${id} was cancelled`);
  if (exit)
    return end(
      exit.cause,
      `${exit.outcome?.message ?? exit.message ?? "the attempt failed"}, and job ${id} did not run again`,
    );
  return { phase: "unknown", detail: `Slurm no longer knows job ${id}, and it left no exit record` };
}
