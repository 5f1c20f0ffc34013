import * as z from "zod";

// zod's number refuses NaN and the infinities, which are just what a diverging run reports.
const measure = z.custom<number>((value) => typeof value === "number", "expected a number").meta({ title: "number" });
const metrics = z
  .record(z.string(), z.unknown())
  .default({})
  .describe("The metrics that the program reported, by name.");
const step = z.int().nonnegative().describe("The number of optimizer steps that have finished.");
const event = <Type extends string, Shape extends z.ZodRawShape>(type: Type, description: string, shape: Shape) =>
  z
    .looseObject({ type: z.literal(type), time: z.number().describe("Seconds since 1970."), ...shape })
    .describe(description);

export const monitorSchema = z
  .object({
    name: z.string().describe("The metric's name."),
    mode: z.enum(["min", "max"]).describe("Whether its lowest or its highest value is best."),
  })
  .describe("The metric that the program judges its model by.");
export type MonitoredMetric = z.infer<typeof monitorSchema>;

const trainStartSchema = event(
  "train_start",
  "Training begins or resumes. The fields describe the program's actual objects, which may differ from its config.",
  {
    step: step.default(0).describe("The step that training starts from: 0, or the checkpoint's."),
    resumed_from: z.string().nullish().describe("The checkpoint that was loaded."),
    max_steps: z.int().nullish().describe("The run's length in steps, according to the trainer."),
    scheduler_steps: z
      .int()
      .nullish()
      .describe("The length of the learning rate schedule in steps, according to the scheduler."),
    optimizer_groups: z
      .array(
        z.looseObject({
          lr: measure.describe("The group's base learning rate, before any schedule."),
          weight_decay: measure.describe("The group's weight decay."),
          parameters: z.array(z.string()).describe("The names of the group's parameters."),
        }),
      )
      .optional()
      .describe("The optimizer's parameter groups."),
    trainable: z.array(z.string()).optional().describe("The name of every trainable parameter."),
    parameters: z.number().optional().describe("The model's number of parameters."),
    modules: z
      .record(z.string(), z.record(z.string(), z.unknown()))
      .optional()
      .describe("The config of each module that has one, by the module's name."),
    dtypes: z
      .looseObject({
        parameters: z.array(z.string()).describe("The types that the parameters have."),
        compute: z.string().nullish().describe("The type that the model computes in."),
      })
      .optional()
      .describe("The model's floating-point types, each `fp32`, `bf16` or `fp16`."),
    checkpoints: z
      .object({
        layout: z
          .enum(["files", "transformers"])
          .optional()
          .describe("Whether each checkpoint is a single file, or a folder as Transformers writes it."),
        dir: z.string().describe("The folder that they are saved in."),
        keep: z.int().nullable().describe("How many are kept besides the last, or null if there is no limit."),
      })
      .optional()
      .describe("How Lightning or Transformers is set to save checkpoints."),
    monitor: monitorSchema.optional(),
    fit: z
      .int()
      .optional()
      .describe("With `attach`, which of the program's calls to `fit` or `train` this is, counting from 1."),
    restarts_data: z
      .boolean()
      .optional()
      .describe("True if the run resumes in the middle of an epoch, but reads that epoch's data from the start."),
    world_size: z.int().optional().describe("The number of ranks."),
    device: z.string().optional().describe("The device that the model is on."),
    versions: z.record(z.string(), z.string()).optional().describe("The versions of `python` and `torch`."),
  },
);

const stepSchema = event("step", "An optimizer step has finished. The first is step 1.", {
  step,
  loss: measure.nullish().describe("The mean loss over the global batch."),
  lr: measure.nullish().describe("The learning rate."),
  grad_norm: measure.nullish().describe("The norm of the gradients."),
  tokens_per_s: measure.nullish().describe("The throughput in tokens per second."),
  metrics,
});

const validationSchema = event("validation", "A validation has finished.", { step, metrics });

const testSchema = event("test", "The model has been evaluated on held-out data.", { step, metrics });

export const checkpointSchema = event("checkpoint", "A checkpoint has been written completely.", {
  step,
  name: z.string().describe("The name of its file or folder."),
  path: z
    .string()
    .optional()
    .describe("Its path, which is relative to the run folder if it lies inside that, and otherwise absolute."),
  resumable: z.boolean().default(true).describe("False if it holds only weights."),
  files: z
    .record(z.string(), z.number())
    .default({})
    .describe("The size in bytes of each of its files, by the path within the checkpoint."),
  modified: z
    .number()
    .optional()
    .describe(
      "For a checkpoint outside the run folder, the newest modification time of its files, in seconds since 1970.",
    ),
  fit: z
    .object({
      number: z.int().describe("Which call it was, counting from 1."),
      model: z.string().describe("The model's class."),
      offset: z.int().describe("The run's step minus the trainer's own step."),
    })
    .optional()
    .describe("With `attach`, the call to `fit` or `train` that saved it."),
  metrics,
});

const checkSchema = event("check", "The program has made an assertion with `Reporter.check`.", {
  name: z.string().describe("The assertion's name."),
  ok: z.boolean().describe("Whether it held. If not, the run fails."),
  message: z.string().default("").describe("The program's explanation."),
});

const errorSchema = event("error", "A worker has raised an exception.", {
  rank: z.int().default(0).describe("The worker's rank."),
  message: z.string().describe("The exception's type and text."),
  traceback: z.string().default("").describe("The Python traceback."),
});

const trainEndSchema = event("train_end", "Training has ended without an error.", {
  step,
  reason: z.string().describe("Why it ended: `finished`, `stop_on_step`, or a signal's name such as `SIGTERM`."),
  stopped_early: z
    .boolean()
    .optional()
    .describe("True if the program chose to end before its last step, as early stopping does."),
});

const noticeSchema = event("notice", "The program has a message for the user.", {
  message: z.string().describe("The text to show."),
});

const resultSchema = event("result", "A `pythonFunction` or a `@hydra.main` function has returned.", {
  value: z.unknown().describe("What it returned. A number becomes the run's metric `result`."),
});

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

/** One report from a worker, such as a finished step or a saved checkpoint. */
export type RunEvent = z.infer<typeof eventSchema>;
export type EventOf<Type extends RunEvent["type"]> = Extract<RunEvent, { type: Type }>;
