import * as z from "zod";

// zod's number refuses NaN and the infinities, which are just what a diverging run reports.
const measure = z.custom<number>((value) => typeof value === "number", "expected a number");
const metrics = z.record(z.string(), z.unknown()).default({});
const step = z.int().nonnegative().describe("Optimizer steps finished.");
const event = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) =>
  z.looseObject({ type: z.literal(type), time: z.number().describe("Seconds since 1970."), ...shape });

export const monitorSchema = z
  .object({ name: z.string(), mode: z.enum(["min", "max"]) })
  .describe("The metric that the program judges its model by, and whether its lowest or its highest value is best.");
export type MonitoredMetric = z.infer<typeof monitorSchema>;

const trainStartSchema = event("train_start", {
  step: step.default(0).describe("The step that training starts from: 0, or the checkpoint's."),
  resumed_from: z.string().nullish().describe("The checkpoint that was loaded."),
  max_steps: z.int().nullish().describe("The run's length, as the live trainer has it."),
  scheduler_steps: z.int().nullish().describe("The live scheduler's length."),
  optimizer_groups: z
    .array(z.looseObject({ lr: measure, weight_decay: measure, parameters: z.array(z.string()) }))
    .optional()
    .describe("Each group's base learning rate, before any schedule, and the names of its parameters."),
  trainable: z.array(z.string()).optional().describe("The name of every trainable parameter."),
  parameters: z.number().optional().describe("The live model's parameter count."),
  modules: z
    .record(z.string(), z.record(z.string(), z.unknown()))
    .optional()
    .describe("The config of each live module that has one, by the module's name."),
  dtypes: z
    .looseObject({ parameters: z.array(z.string()), compute: z.string().nullish() })
    .optional()
    .describe("`fp32`, `bf16` or `fp16`."),
  checkpoints: z
    .object({ layout: z.enum(["files", "transformers"]).optional(), dir: z.string(), keep: z.int().nullable() })
    .optional()
    .describe("Where a framework saves, and how many checkpoints it keeps beside the last."),
  monitor: monitorSchema.optional(),
  fit: z.int().optional().describe("Under `attach`, which of the program's fits this is, counting from 1."),
  restarts_data: z.boolean().optional().describe("This resume begins its epoch's data again, in mid-epoch."),
  world_size: z.int().optional(),
  device: z.string().optional(),
  versions: z.record(z.string(), z.string()).optional().describe("Of `python` and `torch`."),
});

const stepSchema = event("step", {
  step,
  loss: measure.nullish().describe("The mean over the global batch."),
  lr: measure.nullish(),
  grad_norm: measure.nullish(),
  tokens_per_s: measure.nullish(),
  metrics,
});

const validationSchema = event("validation", { step, metrics });

const testSchema = event("test", { step, metrics });

export const checkpointSchema = event("checkpoint", {
  step,
  name: z.string(),
  path: z.string().optional().describe("Where it is: relative to the run folder if inside it, else absolute."),
  resumable: z.boolean().default(true).describe("False if it holds only weights."),
  files: z.record(z.string(), z.number()).default({}).describe("Sizes in bytes, by path within the checkpoint."),
  modified: z
    .number()
    .optional()
    .describe("For one outside the run folder: the newest modification time of its files, in Unix seconds."),
  fit: z
    .object({ number: z.int(), model: z.string(), offset: z.int() })
    .optional()
    .describe("Under `attach`: the fit that saved it, its model's class, and the run's step less the trainer's."),
  metrics,
});

const checkSchema = event("check", { name: z.string(), ok: z.boolean(), message: z.string().default("") });

const errorSchema = event("error", {
  rank: z.int().default(0),
  message: z.string().describe("The exception's type and text."),
  traceback: z.string().default(""),
});

const trainEndSchema = event("train_end", {
  step,
  reason: z.string().describe("`finished`, `stop_on_step`, or a signal's name such as `SIGTERM`."),
  stopped_early: z.boolean().optional().describe("The program chose to end before its length, as early stopping does."),
});

const noticeSchema = event("notice", { message: z.string() });

const resultSchema = event("result", { value: z.unknown().describe("What a `pythonFunction` returned.") });

export const eventSchema = z.discriminatedUnion("type", [
  trainStartSchema,
  stepSchema,
  validationSchema,
  testSchema,
  checkpointSchema,
  checkSchema,
  errorSchema,
  trainEndSchema,
  noticeSchema,
  resultSchema,
]);

export type RunEvent = z.infer<typeof eventSchema>;
export type EventOf<Type extends RunEvent["type"]> = Extract<RunEvent, { type: Type }>;
