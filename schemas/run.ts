import * as z from "zod";
import { codeRecordSchema, codeShape } from "./code.ts";
import { monitorSchema } from "./events.ts";

export const RUN_FORMAT = 1;

/** `run.json` */
export const runRecordSchema = z.looseObject({
  format: z.literal(RUN_FORMAT),
  id: z.string(),
  recipe: z.string(),
  created: z.number().describe("Seconds since 1970."),
  sweep: z.object({ id: z.string(), index: z.int(), varied: z.array(z.string()) }).nullable(),
  rank_by: monitorSchema.optional().describe("The metric by which its sweep was asked to compare its points."),
  launcher: z
    .looseObject({ kind: z.string(), place: z.string() })
    .describe("`place` is `local` or a cluster's name. The rest is the launcher's handle on the run."),
  project: z.string().describe("The project's folder when the run was launched."),
  ...codeShape,
  later_code: codeRecordSchema.optional().describe("The code that `resume --current-code` last took."),
  after: z
    .array(z.object({ id: z.string(), dir: z.string() }))
    .optional()
    .describe("The runs that had to succeed before this one could start."),
  rebuilt: z.boolean().optional().describe("This record was lost, and is a guess from the folder's other files."),
  discovered: z.boolean().optional().describe("Its records were copied from a cluster, so its code needs `--trust`."),
  cleaned: z.boolean().optional().describe("`recipe clean` removed the checkpoints."),
});
export type RunRecord = z.infer<typeof runRecordSchema>;

export const processSchema = z.object({
  host: z.string(),
  pid: z.int(),
  started: z.string(),
  boot: z.string().optional().describe("Changes each time that the machine starts."),
  namespace: z.string().optional().describe("The PID namespace, which differs between containers."),
  machine: z.string().optional().describe("A digest of the machine's id, which survives a restart."),
});
export type ProcessIdentity = z.infer<typeof processSchema>;

/** `attempts/N/owner.json`: the process that supervises the attempt, or is still launching it. */
export const ownerSchema = processSchema.extend({
  reaper: processSchema.optional().describe("The process that ends the workers if their supervisor is killed."),
  workers: z.array(processSchema).optional().describe("The leader of each worker's process group."),
  foreground: processSchema.optional().describe("The command whose end also ends the run."),
  waiting: z.string().optional().describe("What the attempt is waiting for, if it has not begun."),
});
export type Owner = z.infer<typeof ownerSchema>;

/** `attempts/N/stop.json`: why the attempt was told to end. It is written before any signal is sent. */
export const stopRequestSchema = z.object({
  reason: z.enum(["interrupted", "cancelled", "callback", "stalled", "pruned"]),
  message: z.string().default(""),
  force: z.boolean().default(false).describe("Kill, without waiting for a checkpoint."),
});
export type StopRequest = z.infer<typeof stopRequestSchema>;

/** What a worker exits with once it has saved and stopped on a signal. */
export const STOPPED_EXIT_CODE = 75;

export const states = [
  "pending",
  "running",
  "succeeded",
  "stopped",
  "failed",
  "cancelled",
  "unknown",
  "pruned",
] as const;
export type State = (typeof states)[number];

const checkResultSchema = z.object({
  name: z.string(),
  result: z.enum(["passed", "failed", "pending", "skipped"]),
  message: z.string(),
});
export type CheckResult = z.infer<typeof checkResultSchema>;

const outcomeSchema = z.object({
  state: z.enum(["succeeded", "stopped", "failed", "cancelled", "pruned"]),
  message: z.string(),
  checks: z.array(checkResultSchema).default([]),
  warnings: z.array(z.string()).default([]),
  failed_at_step: z.int().optional(),
});
/** What the supervisor concluded about an attempt. Every reader shows this, and none works it out again. */
export type Outcome = z.infer<typeof outcomeSchema>;

/** `attempts/N/exit.json` */
export const exitRecordSchema = z.looseObject({
  code: z.int().describe("0 if every worker exited 0, else the first failure's code; 128 + N for signal N."),
  time: z.number(),
  rank: z.int().nullish().describe("The rank that failed first."),
  node: z.string().optional().describe("The node of that rank, on a cluster."),
  cause: z
    .enum(["exited", "cancelled", "timeout", "preempted", "lost"])
    .default("exited")
    .describe("What ended the attempt, where that was not the workers themselves."),
  message: z.string().optional(),
  stop: stopRequestSchema.optional().describe("The request to stop that the supervisor obeyed."),
  step: z.int().optional().describe("How far the run has got, counting only saved steps if it saves any."),
  next: z
    .enum(["restart", "requeue", "retry"])
    .optional()
    .describe("How the run goes on: in the same allocation, after an interruption, or after a crash in a new one."),
  outcome: outcomeSchema.optional().describe("Absent if no supervisor saw the attempt end."),
  succeeded: z.boolean().optional().describe("Whether jobs that wait for this run may start."),
  failed_in_job: z.string().optional().describe("In a record without an outcome, the callback that failed, and why."),
});
export type ExitRecord = z.infer<typeof exitRecordSchema>;

/** The files in an attempt's folder that mean something by being there, or that hold one word or number. */
export const markers = {
  /** A folder. It is made as the attempt begins. */
  begun: "logs",
  /** The worker may resume although its data has changed. */
  allowChanges: "allow-changes",
  /** The supervisor touches it every two seconds, and removes it when the attempt has ended. */
  heartbeat: "heartbeat",
  /** The offset in rank 0's event file up to which every event has passed every callback. */
  judged: "judged",
  /** Disk space that is set aside for `exit.json`. */
  exitReserve: ".exit-reserve",
  /** The attempt has ended, and `exit.json` could not be written. */
  unrecorded: "end-unrecorded",
  /** On a cluster, the name of the submission that may run the attempt. */
  submission: "submission",
  /** On a cluster, a folder with an empty file `RANK.CODE` for each worker that has ended, and a link `first`. */
  ended: "ended",
  /** The program has a handler of its own for the warning signal, so its exit code 0 may mean that it only saved. */
  handlesWarning: "handles-warning",
} as const;

/** `status.json`: the latest judgement. It is a cache, and can always be worked out again from the folder. */
export const statusSchema = z.object({
  id: z.string(),
  state: z.enum(states),
  step: z.int(),
  checks: z.array(checkResultSchema),
  attempt: z.int(),
  message: z.string().describe("Why the run is in this state."),
  warnings: z.array(z.string()),
  earlier_attempts: z
    .array(z.object({ attempt: z.int(), message: z.string() }))
    .optional()
    .describe("Why each attempt before this one ended."),
  failed_at_step: z.int().optional().describe("The step of the first event that failed a callback or a check."),
  max_steps: z.int().nullable(),
  reason: z.string().nullable().describe("The reason that `train_end` gave."),
  events_bytes: z.int().describe("How much of the attempt's event file this judgement covers."),
  losses: z.array(z.unknown()).describe("The loss at evenly spaced steps."),
  metrics: z.record(z.string(), z.unknown()).describe("The latest of each: `loss`, `val_loss` and so on."),
  monitor: monitorSchema.optional(),
  test_metrics: z.array(z.string()).optional().describe("The names among `metrics` that a test reported."),
});
export type Status = z.infer<typeof statusSchema>;
