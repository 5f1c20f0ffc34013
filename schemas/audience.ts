import * as z from "zod";

export const notifiedEvents = [
  "started",
  "requeued",
  "stalled",
  "succeeded",
  "stopped",
  "failed",
  "cancelled",
  "pruned",
] as const;
export type NotifiedEvent = (typeof notifiedEvents)[number];

const NOT_A_VARIABLE = "write the name of an environment variable, such as SLACK_URL, and never the secret itself";
const variable = z.string({ error: NOT_A_VARIABLE }).regex(/^[A-Za-z_]\w*$/, NOT_A_VARIABLE);
const secrets = z
  .array(variable, { error: "write a list of environment variables, such as [WANDB_API_KEY]" })
  .optional()
  .describe(
    "The names of environment variables that it needs. They reach a cluster with the job, as a recipe's secrets do.",
  );

const EVENT_LIST = `write a list such as [failed, stalled], of any of ${notifiedEvents.join(", ")}`;
const WORD_LIST = "write the program and its arguments as a list, such as [./done.sh, --quiet]";

export const notifyRuleSchema = z
  .strictObject({
    on: z
      .array(z.enum(notifiedEvents, { error: EVENT_LIST }), { error: EVENT_LIST })
      .min(1, EVENT_LIST)
      .describe("The events that this rule sends a message for."),
    webhook_env: variable
      .optional()
      .describe(
        "The name of the environment variable that holds the webhook's URL. A rule has either this or `command`.",
      ),
    command: z
      .array(z.string({ error: "put this word in quotes" }), { error: WORD_LIST })
      .min(1, WORD_LIST)
      .optional()
      .describe(
        "A program and its arguments, which gets the message as JSON on its standard input. No shell is involved.",
      ),
    secrets,
  })
  .refine(({ webhook_env, command }) => (webhook_env === undefined) !== (command === undefined), {
    error: "give either webhook_env or command",
  });
export type NotifyRule = z.infer<typeof notifyRuleSchema>;

const ADDRESS = "write the whole address, such as http://127.0.0.1:5000";
const name = z.string({ error: "write a name" }).min(1, "write a name");

export const trackerKinds = {
  mlflow: z.strictObject({
    kind: z.literal("mlflow").describe("Sends runs to MLflow."),
    uri: z
      .string({ error: ADDRESS })
      .regex(/^([\w+.-]+:\/|file:|databricks|[./])/, ADDRESS)
      .refine((uri) => !/^[^/]*\/\/[^/]*:[^/]*@/.test(uri), {
        error:
          "every run would store this password. Leave uri out, export MLFLOW_TRACKING_URI, and add secrets: [MLFLOW_TRACKING_URI]",
      })
      .optional()
      .describe("The address of the tracking server. If unset, MLflow's client reads `MLFLOW_TRACKING_URI`."),
    experiment: name
      .max(500)
      .optional()
      .describe("The experiment, which is created if it does not exist. It is `Default` if unset."),
    secrets,
  }),
  wandb: z.strictObject({
    kind: z.literal("wandb").describe("Sends runs to Weights & Biases."),
    project: name
      .max(128)
      .regex(/^[^/\\#?%:]*$/, "W&B allows none of / \\ # ? % : in a project's name. A team's name goes in entity")
      .optional()
      .describe("The W&B project. If unset, W&B's client chooses."),
    entity: name.optional().describe("The W&B user or team. If unset, W&B's client chooses."),
    secrets,
  }),
  tensorboard: z.strictObject({
    kind: z.literal("tensorboard").describe("Writes TensorBoard's event files for each run."),
  }),
};
export const trackerSchema = z.discriminatedUnion(
  "kind",
  [trackerKinds.mlflow, trackerKinds.wandb, trackerKinds.tensorboard],
  { error: "write kind: mlflow, wandb or tensorboard, as in { kind: wandb, project: llama }" },
);
export type Tracker = z.infer<typeof trackerSchema>;

/** `audience` in `run.json`: who hears of the run, by the settings of its latest launch or resume. */
export const audienceSchema = z.object({
  notify: z.array(notifyRuleSchema),
  trackers: z.array(trackerSchema),
  launch: z.string().describe("The same for all the runs that one command launched or resumed."),
  in_search: z.boolean().optional().describe("The search's driver sends the summary."),
  pipeline: z
    .object({
      id: z.string(),
      recipe: z.string(),
      stages: z.record(z.string(), z.string()).describe("The folder of each stage to wait for, as RECIPE/ID."),
      reused: z.int().describe("How many further stages belong to earlier launches."),
    })
    .optional(),
});
export type Audience = z.infer<typeof audienceSchema>;

/** The folder in a run's for all that is kept for its audience, and for what the trackers' clients write. */
export const AUDIENCE_DIR = "audience";

/** Why each notification that has not arrived has not, by a name for it. */
export const UNDELIVERED_FILE = `${AUDIENCE_DIR}/undelivered.json`;
export const undeliveredSchema = z.record(z.string(), z.string());
