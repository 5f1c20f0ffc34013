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
});

export type CheckpointMetadata = z.infer<typeof checkpointMetadataSchema>;
