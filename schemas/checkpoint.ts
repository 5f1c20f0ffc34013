import * as z from "zod";

/** `checkpoints/NAME/weights/metadata.json` */
export const checkpointMetadataSchema = z.looseObject({
  format: z.int(),
  step: z.int().describe("Optimizer steps finished: one more than the step in the name."),
  attempt: z.int(),
  plan_hash: z.string(),
  world_size: z.int(),
  writer_threads: z.int(),
  files: z.record(z.string(), z.number()).describe("The size of every other file in `weights/`, by name."),
  crc32: z
    .record(z.string(), z.string())
    .optional()
    .describe("The CRC-32 of each of those files, in hexadecimal. Checkpoints of the first release have none."),
  own_crc32: z.string().optional().describe("The CRC-32 of this file's text, with eight zeros in this value's place."),
});

export type CheckpointMetadata = z.infer<typeof checkpointMetadataSchema>;

export const RESUME_FILE = "resume.json";

const rewindSchema = z.object({ attempt: z.int(), step: z.int() });

/** The run went back to `step` when it began `attempt`. What earlier attempts saved after that step is superseded. */
export type Rewind = z.infer<typeof rewindSchema>;

/** `attempts/N/resume.json`: what `recipe resume` announced. A requeue or a restart has none of its own. */
export const resumeRecordSchema = z.looseObject({
  step: z.int().describe("The worker refuses to start from an earlier step."),
  checkpoint: z.string().nullable().describe("The name of the checkpoint that holds that step."),
  rewinds: z.array(rewindSchema).describe("Every time that the run has gone back on purpose, this one included."),
  changed: z.boolean().optional().describe("The checkpoint is not as it was reported, and the user has accepted that."),
  failure: z.string().optional().describe("Why the attempt before this one failed, if it did."),
});

export type ResumeRecord = z.infer<typeof resumeRecordSchema>;
