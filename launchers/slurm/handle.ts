import * as z from "zod";
import { baseJobSchema, jobReader } from "../remote/handle.ts";

const jobSchema = baseJobSchema.extend({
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

export const jobOf = jobReader(jobSchema);

/** Adds what `sbatch --parsable` printed: `12`, or `12;cluster`. */
export function withId(job: JobRecord, printed: string): JobRecord {
  const [id, federated] = printed.split(";");
  return { ...job, id: job.task === undefined ? id : `${id}_${job.task}`, ...(federated ? { federated } : {}) };
}
