import * as z from "zod";
import { codeRecordSchema, codeShape } from "./code.ts";

export const RUN_FORMAT = 1;

/** `run.json` */
export const runRecordSchema = z.looseObject({
  format: z.literal(RUN_FORMAT),
  id: z.string(),
  recipe: z.string(),
  created: z.number().describe("Seconds since 1970."),
  sweep: z.object({ id: z.string(), index: z.int(), varied: z.array(z.string()) }).nullable(),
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
  cleaned: z.boolean().optional().describe("`recipe clean` removed the checkpoints."),
});
export type RunRecord = z.infer<typeof runRecordSchema>;

const processSchema = z.object({ host: z.string(), pid: z.int(), started: z.string() });
export type ProcessIdentity = z.infer<typeof processSchema>;

/** `attempts/N/owner.json`: the process that supervises a local attempt, or is submitting a remote one. */
export const ownerSchema = processSchema.extend({
  reaper: processSchema.optional().describe("The process that ends the workers if their owner is killed."),
});
export type Owner = z.infer<typeof ownerSchema>;

/** `attempts/N/stop.json`: why the attempt was told to end. It is written before any signal is sent. */
export const stopRequestSchema = z.object({
  reason: z.enum(["interrupted", "cancelled", "callback", "stalled"]),
  message: z.string().default(""),
  force: z.boolean().default(false).describe("Kill, without waiting for a checkpoint."),
});
export type StopRequest = z.infer<typeof stopRequestSchema>;

/** What a worker exits with once it has saved and stopped on a signal. */
export const STOPPED_EXIT_CODE = 75;

/** `attempts/N/exit.json` */
export const exitRecordSchema = z.looseObject({
  code: z.int().describe("0 if every worker exited 0, else the first failure's code; 128 + N for signal N."),
  time: z.number(),
  rank: z.int().nullish().describe("The rank that failed first."),
  cause: z
    .enum(["exited", "cancelled", "timeout", "preempted", "lost"])
    .default("exited")
    .describe("What ended the attempt, where that was not the workers themselves."),
  message: z.string().optional(),
  failed_in_job: z.string().optional().describe("The callback that failed inside a Slurm job, and why."),
});
export type ExitRecord = z.infer<typeof exitRecordSchema>;

export const states = ["pending", "running", "succeeded", "stopped", "failed", "cancelled", "unknown"] as const;
export type State = (typeof states)[number];

const checkResultSchema = z.object({
  name: z.string(),
  result: z.enum(["passed", "failed", "pending", "skipped"]),
  message: z.string(),
});
export type CheckResult = z.infer<typeof checkResultSchema>;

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
});
export type Status = z.infer<typeof statusSchema>;
