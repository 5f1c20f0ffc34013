import * as z from "zod";
import type { Cluster } from "../../schemas/cluster.ts";
import type { RunRecord } from "../../schemas/run.ts";
import { UsageError } from "../../src/base/errors.ts";
import type { Launch } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { syncRecords } from "../../src/runs/store/sync-records.ts";
import { inCluster, plainName, type RunName, runPath } from "./paths.ts";

/** What `run.json` records of a run's latest job under `launcher.job`. Each kind of cluster adds to it. */
export const baseJobSchema = z.object({
  attempt: z.int().describe("The attempt that was submitted. Requeues and restarts add later ones."),
  submission: z
    .string()
    .regex(/^\w[\w.-]*$/)
    .describe("Its folder in the cluster's `jobs/`."),
});
export type BaseJob = z.infer<typeof baseJobSchema>;

export type JobReader<Job extends BaseJob = BaseJob> = (run: RunFolder) => Job | undefined;

export function jobReader<Job extends BaseJob>(schema: z.ZodType<Job>): JobReader<Job> {
  const optional = schema.optional();
  return (run) => {
    const job = optional.safeParse(run.record.launcher.job);
    if (!job.success) throw new UsageError(`${run.path("run.json")} is damaged: ${z.prettifyError(job.error)}`);
    return job.data;
  };
}

export function makeHandle(place: string, cluster: Cluster, run: RunName, job?: BaseJob): RunRecord["launcher"] {
  return { kind: cluster.kind ?? "slurm", place, cluster, dir: inCluster(cluster, runPath(run)), ...(job && { job }) };
}

export function submissionName(launches: readonly Launch[]): string {
  const [{ run, attempt }] = launches as [Launch];
  return `${plainName(run.id)}.${attempt}`;
}

/** To be called before anything is submitted, so that the jobs can be found even if this process dies. */
export function recordJobs(entries: readonly { launch: Launch; job: BaseJob }[]): void {
  const submissionOf = ({ record }: RunFolder): unknown => (record.launcher.job as Partial<BaseJob>)?.submission;
  const unrecorded = entries.filter(({ launch, job }) => submissionOf(launch.run) !== job.submission);
  for (const { launch, job } of unrecorded) {
    launch.run.update({ launcher: { ...launch.run.record.launcher, job } }, { durable: false });
  }
  syncRecords(unrecorded.map(({ launch }) => launch));
}

/** Adds what the submission returned. The cluster can always be asked for that again, so it is stored only here. */
export function noteSubmitted<Job extends BaseJob>(run: RunFolder, job: Job): void {
  run.update({ launcher: { ...run.record.launcher, job } }, { backup: false, durable: false });
}

/** Records that an attempt has ended without a supervisor to say how. */
export function recordLoss(run: RunFolder, attempt: number, message: string): void {
  run.setExit(attempt, { code: 1, time: Date.now() / 1000, cause: "lost", message });
}
