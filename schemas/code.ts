import * as z from "zod";

const primaryChoice = z
  .object({ name: z.string().optional(), path: z.string().optional() })
  .describe("What `--config-name` and `--config-path` chose.");

export type PrimaryChoice = z.infer<typeof primaryChoice>;

export const codeShape = {
  commit: z.string().nullable(),
  dirty: z.boolean().describe("Whether the project had uncommitted edits."),
  code_hash: z.string().describe("SHA-256 of the snapshot's tar file."),
  partial: z.boolean().describe("The snapshot holds only the recipe and its imports, and the run may need more."),
  source: z
    .object({
      name: z.string(),
      file: z.string(),
      primary: primaryChoice.optional(),
      stage: z.string().optional().describe("Which recipe, if the file exports a pipeline."),
    })
    .nullable()
    .describe("The name or path that finds the recipe, and its file in the snapshot. Null for a stored plan."),
  shared: z.array(z.string()).optional().describe("The folders of `code.shared`, which every working copy links to."),
};

export const codeRecordSchema = z.object(codeShape);

export type CodeRecord = z.infer<typeof codeRecordSchema>;
