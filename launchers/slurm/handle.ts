import * as z from "zod";
import type { Cluster } from "../../schemas/cluster.ts";
import type { RunRecord } from "../../schemas/run.ts";
import { UsageError } from "../../src/base/errors.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { inCluster, type RunName, runPath } from "../remote/paths.ts";

const jobSchema = z.object({
  attempt: z.int().describe("The attempt that was submitted. Requeues and restarts add later ones."),
  submission: z
    .string()
    .regex(/^\w[\w.-]*$/)
    .describe("Its folder in the cluster's `jobs/`."),
  part: z.int().describe("Which of the submission's scripts runs it."),
  task: z.int().optional().describe("Its index in a job array."),
  name: z.string().describe("Slurm's name for the job, which tells it from a later job with the same id."),
  monitored: z.boolean().describe("Whether the job runs its callbacks itself, and so needs no follower to stop it."),
  id: z
    .string()
    .regex(/^\d+(_\d+)?$/)
    .optional()
    .describe("Slurm's id. Absent until sbatch has been heard from."),
  federated: z.string().optional().describe("The Slurm cluster, where sbatch named one."),
});

/** A run's latest job, as `run.json` records it under `launcher.job`. */
export type JobRecord = z.infer<typeof jobSchema>;

export function makeHandle(
  place: string,
  cluster: Cluster,
  run: RunName,
  job: JobRecord | undefined,
): RunRecord["launcher"] {
  return { kind: "slurm", place, cluster, dir: inCluster(cluster, runPath(run)), ...(job && { job }) };
}

export function jobOf(run: RunFolder): JobRecord | undefined {
  const job = jobSchema.optional().safeParse(run.record.launcher.job);
  if (!job.success) throw new UsageError(`${run.path("run.json")} is damaged: ${z.prettifyError(job.error)}`);
  return job.data;
}

export function recordJob(run: RunFolder, job: JobRecord): void {
  // The cluster can always tell a submission's ids again.
  run.update({ launcher: { ...run.record.launcher, job } }, { backup: job.id === undefined, durable: false });
}

/** Adds what `sbatch --parsable` printed: `12`, or `12;cluster`. */
export function withId(job: JobRecord, printed: string): JobRecord {
  const [id, federated] = printed.split(";");
  return { ...job, id: job.task === undefined ? id : `${id}_${job.task}`, ...(federated ? { federated } : {}) };
}
