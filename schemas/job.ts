import * as z from "zod";

/** `jobs/NAME/PART.json` in a cluster's folder: what the supervisor inside a job needs beside the run's own folder. */
export const jobSettingsSchema = z.object({
  submission: z.string().describe("The job runs only attempts that were made for this submission."),
  code: z.string().describe("The code snapshot, relative to the cluster's folder."),
  links: z.record(z.string(), z.string()).describe("The symbolic links to make in the working folder."),
  after: z.array(z.string()).describe("The folders of the runs that must have succeeded."),
  python: z.string().describe("For the trackers' clients, which run outside any container."),
  env: z.record(z.string(), z.string()).describe("The cluster's variables, for notifications and trackers."),
  grace_seconds: z.number(),
  max_requeues: z.int(),
  signal: z.enum(["USR1", "USR2", "TERM"]),
  signal_is_default: z.boolean(),
  ends_on_failure: z.boolean().describe("Whether one rank's failure ends the others."),
});
export type JobSettings = z.infer<typeof jobSettingsSchema>;
