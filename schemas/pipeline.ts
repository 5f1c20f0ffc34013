import * as z from "zod";

export const PIPELINE_FORMAT = 1;

/** `runs/.pipelines/ID.json`: one launch of a pipeline. Its stages are ordinary runs, which other launches may share. */
export const pipelineRecordSchema = z.looseObject({
  format: z.int(),
  id: z.string(),
  recipe: z.string(),
  created: z.number().describe("Seconds since 1970."),
  cancelled: z.boolean().optional().describe("It no longer needs its runs, until it is resumed."),
  stages: z
    .array(
      z.object({
        name: z.string().describe("Under a sweep, each copy of a stage is `NAME[INDEX]`."),
        stage: z.string().describe("The name in the pipeline's file."),
        varied: z.array(z.string()),
        id: z.string(),
        dir: z.string().describe("Relative to the folder of runs."),
        reused: z.boolean().describe("An earlier launch made the run."),
      }),
    )
    .describe("Parents come before their children."),
});
export type PipelineRecord = z.infer<typeof pipelineRecordSchema>;

/** What a stage's result depends on, apart from its code: a digest for each thing, under the words that name it. */
export const identitySchema = z.record(z.string(), z.string());
export type Identity = z.infer<typeof identitySchema>;

const inputSchema = z.object({
  pattern: z.string().describe("A glob or a path, as the job would open it."),
  kind: z
    .enum(["listed", "required", "named"])
    .describe("Among the stage's `inputs`, in `launcher.requires`, or in any other text of its plan."),
});
export type Input = z.infer<typeof inputSchema>;

/** What `run.json` has besides, for a run that takes values from its parents or is a pipeline's stage. */
export const lineageSchema = z.object({
  upstream: z
    .record(z.string(), z.string())
    .optional()
    .describe("The folders that `stage:NAME` and `after` stand for, relative to the run's own where it runs."),
  identity: identitySchema.optional(),
  inputs: z.array(inputSchema).optional().describe("Those whose content is part of the identity."),
});
export type Lineage = z.infer<typeof lineageSchema>;

/** `attempts/N/outputs.json`: the files that a stage left in its folder when it succeeded. */
export const OUTPUTS_FILE = "outputs.json";
export const outputsSchema = z.object({
  files: z.array(z.object({ path: z.string(), size: z.int(), modified: z.number() })),
  changed_input: z.string().optional().describe("It changed after the launch, so nobody knows what the stage read."),
});
export type Outputs = z.infer<typeof outputsSchema>;

/** `attempts/N/used/NODE.jsonl`: what a stage's Python processes did with the project, a line for each. */
export const USED_FOLDER = "used";
export const useSchema = z.union([
  z.tuple([z.enum(["read", "list"]), z.string().describe("A path in the run's copy of the recorded code.")]),
  z.tuple([z.literal("import"), z.string().describe("The last part of a module's name.")]),
  z.tuple([z.literal("start"), z.string().describe("Another program.")]),
  z.tuple([z.literal("wrote"), z.string().describe("A file or folder outside that copy.")]),
  z.tuple([
    z.enum(["unrecorded", "probed"]).describe("It was read or listed, or it was only asked about."),
    z.string().describe("A file or folder of the project that lies outside that copy, or a module from elsewhere."),
    z.string().describe("Its size and its time in nanoseconds, or `absent`, or `folder`."),
  ]),
]);
export type Use = z.infer<typeof useSchema>;
