import { execFile } from "node:child_process";
import { statSync } from "node:fs";
import { markers } from "../../../schemas/run.ts";
import { unlessDiskFails } from "../../../src/base/disk-failure.ts";
import { readRange } from "../../../src/base/local-host.ts";
import type { KillCause, Scheduler } from "../../../src/supervisor/job-control.ts";
import type { SchedulerView } from "../../../src/supervisor/protocol.ts";

const COMMAND_MILLISECONDS = 30_000;
const LOG_END_BYTES = 1 << 16;
/**
 * Nodes can be excluded only once the job is pending again. One shell does both, because the requeue's TERM would kill
 * a second one before it had come to ignore it.
 */
const THEN_EXCLUDE = 'job=$1 nodes=$2; shift 2; "$@"; scontrol update "JobId=$job" "ExcNodeList=$nodes"';

/** The id that addresses this job alone. The last task of an array has the array's own id, which addresses all. */
export function ownJobId({ SLURM_ARRAY_JOB_ID, SLURM_ARRAY_TASK_ID, SLURM_JOB_ID } = process.env): string {
  return SLURM_ARRAY_JOB_ID ? `${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}` : `${SLURM_JOB_ID}`;
}

/** The output of one of Slurm's commands, or undefined if it failed. It ignores TERM, which a requeue sends to the whole job. */
export function askSlurm(...words: string[]): Promise<string | undefined> {
  // Users set these to filter their own listings.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(SQUEUE|SINFO|SCANCEL)_/.test(name)),
  );
  const options = { env, timeout: COMMAND_MILLISECONDS, killSignal: "SIGKILL" } as const;
  return new Promise((resolve) => {
    execFile("/bin/sh", ["-c", 'trap "" TERM USR1 USR2; exec "$@"', "sh", ...words], options, (error, stdout) =>
      resolve(error ? undefined : stdout),
    );
  });
}

/** The supervisor's interface to Slurm from inside a job. */
export function slurmScheduler(wasWarningNoticed: Scheduler["wasWarningNoticed"]): Scheduler {
  const id = ownJobId();
  const logSince = followOwnLog();
  const script = process.ppid;
  const describe = (): Promise<string | undefined> => askSlurm("scontrol", "--oneliner", "show", "job", id);
  return {
    wasWarningNoticed,

    explainKill({ run, attempt }) {
      return unlessDiskFails(() => {
        const path = run.path("slurm.log");
        const log = readRange({ path, offset: Math.max(0, statSync(path).size - LOG_END_BYTES) });
        return readKill(`${log}`, statSync(run.attemptPath(attempt, markers.exitReserve)).mtimeMs);
      });
    },

    async ask() {
      const job = await describe();
      if (job === undefined) return undefined;
      const nodes = await askSlurm(
        "sinfo",
        "--noheader",
        "--Node",
        `--nodes=${process.env.SLURM_JOB_NODELIST}`,
        "--format=%N %t",
      );
      const view = readJobState(job, nodes ?? "", Number(process.env.SLURM_RESTART_COUNT ?? 0), logSince());
      if (view.interruption !== "timeout") return { ...view, lostScript: process.ppid !== script };
      const waiting = await askSlurm("squeue", "--noheader", "--me", "--states=PENDING", "--format=%E");
      return { ...view, hasDependents: new RegExp(`:${id}\\b`).test(waiting ?? "") };
    },

    async requeue({ revive, exclude, leavesNoTrace }) {
      // This allocation left no record to count against a limit, so on a full disk the job would be requeued for ever.
      if (leavesNoTrace) return;
      // A plain requeue would restart even a cancelled job, but it is the only kind that works after the time limit.
      const requeue = ["scontrol", "requeue", ...(revive ? [] : ["Incomplete"]), id];
      const list = exclude.length > 0 ? await listOfExcluded((await describe()) ?? "", exclude) : undefined;
      if (list) await askSlurm("/bin/sh", "-c", THEN_EXCLUDE, "sh", id, list, ...requeue);
      else await askSlurm(...requeue);
    },

    async withdraw() {
      await askSlurm("scancel", "--quiet", id);
    },
  };
}

/** Reads `scontrol show job`, and sinfo's rows of `NODE STATE`. `restarts` is the count that this allocation began with. */
export function readJobState(job: string, nodes: string, restarts: number, log = ""): SchedulerView {
  const state = field(job, "JobState");
  const requeued = Number(field(job, "Restarts")) > restarts;
  // A star marks a node that does not answer.
  const lostNode = /^(\S+) (down|fail\b|\S*\*)/m.exec(nodes)?.[1];
  // A job that is being resized or suspended keeps its allocation.
  const running = !requeued && /^(RUNNING|SUSPENDED|STOPPED|RESIZING|SIGNALING|CONFIGURING)$/.test(state);
  const interruption = (): SchedulerView["interruption"] => {
    if (field(job, "Reason") === "TimeLimit" && !requeued) return "timeout";
    // A node may be back in service by now, and then only the job's log still tells of it.
    if (lostNode || state === "NODE_FAIL" || (!running && log.includes("DUE TO NODE FAILURE"))) return "lost";
    if (requeued || /^\d/.test(field(job, "PreemptTime"))) return "preempted";
    return running ? undefined : "cancelled";
  };
  return { interruption: interruption(), running, requeued, canRequeue: field(job, "Requeue") !== "0", lostNode };
}

/** What the job's log says of a preemption that came after an attempt began. Slurm writes the local time, in whole seconds. */
export function readKill(log: string, beganAt: number): KillCause {
  const times = [...log.matchAll(/CANCELLED AT (\S+) DUE TO PREEMPTION/g)].map(([, time = ""]) => Date.parse(time));
  if (!times.some((time) => time + 1000 > beganAt)) return undefined;
  return { cause: "preempted", message: "the job was preempted, and killed before it had saved" };
}

/** A job that excludes too many nodes would wait for ever, so then it keeps them all. */
async function listOfExcluded(job: string, nodes: readonly string[]): Promise<string | undefined> {
  const before = field(job, "ExcNodeList").replace("(null)", "");
  const list = [before, ...nodes].filter(Boolean).join();
  const excluded = new Set((await askSlurm("scontrol", "show", "hostnames", list))?.split("\n"));
  const all = await askSlurm("sinfo", "--noheader", "--Node", `--partition=${field(job, "Partition")}`, "--format=%N");
  const left = new Set(all?.split("\n").filter((node) => !excluded.has(node)));
  const isRequired = field(job, "ReqNodeList") !== "(null)";
  return isRequired || left.size < Number(process.env.SLURM_JOB_NUM_NODES) ? undefined : list;
}

/** The job's name comes first and may hold anything, so the search begins after it. */
function field(job: string, name: string): string {
  const fields = job.slice(Math.max(0, job.search(/ UserId=\S+ GroupId=/)));
  return new RegExp(`\\s${name}=(\\S*)`).exec(fields)?.[1] ?? "";
}

/** Gives a function that reads the end of what this allocation has added to the job's log, where Slurm says why it ends one. */
function followOwnLog(): () => string {
  const path = "/proc/self/fd/2";
  const sizeOfLog = (): number => unlessDiskFails(() => statSync(path).size) ?? 0;
  const start = sizeOfLog();
  return () => {
    const size = sizeOfLog();
    const offset = Math.max(start, size - LOG_END_BYTES);
    return size > start ? `${unlessDiskFails(() => readRange({ path, offset }))}` : "";
  };
}
