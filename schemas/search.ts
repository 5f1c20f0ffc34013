import * as z from "zod";
import { audienceSchema } from "./audience.ts";
import { monitorSchema } from "./events.ts";
import { processSchema, runRecordSchema } from "./run.ts";

export const SEARCH_FORMAT = 1;

/** What a search's folder holds. */
export const searchFiles = {
  record: "search.json",
  /** The plan of one point, with which the launch was checked. */
  sample: "sample-plan.json",
  code: "code.tar",
  /** The built recipe, if it is a TypeScript file. */
  bundle: "recipe.mjs",
  progress: "progress.json",
  /** Optuna's own journal of the study. */
  journal: "study.journal",
  /** On a cluster: its settings, and how to start Python there. */
  site: "site.json",
  /** On the machine that launched it: what was last heard from the cluster. */
  heard: "heard.json",
} as const;

const swept = {
  head: z.string().describe("The override's text before the `=`."),
  position: z.int().describe("Which of the overrides it is."),
};

const dimensionSchema = z.discriminatedUnion("kind", [
  z.object({ ...swept, kind: z.literal("choice"), values: z.array(z.string()) }),
  z.object({
    ...swept,
    kind: z.enum(["int", "float"]),
    low: z.number(),
    high: z.number(),
    log: z.boolean(),
    step: z.number().optional(),
  }),
]);
/** One key of the space, and the values that it may take. */
export type Dimension = z.infer<typeof dimensionSchema>;

const specSchema = z.object({
  overrides: z.array(z.string()).describe("All of them, with the swept ones as they were written."),
  space: z.array(dimensionSchema),
  grid: z.array(z.array(z.string())).optional().describe("The swept overrides of each point, if they are fixed."),
  metric: monitorSchema,
  prune: z.boolean(),
  seed: z.int(),
  sampler: z.object({ name: z.string(), options: z.record(z.string(), z.unknown()) }),
  study_name: z.string().optional(),
  trials: z.int().describe("How many runs it is to make in all."),
});
/** What is searched, and how. */
export type SearchSpec = z.infer<typeof specSchema>;

/** `search.json` */
export const searchRecordSchema = specSchema.extend({
  format: z.int(),
  template: runRecordSchema.describe("What the records of its trials share. Its id is the search's."),
  max_parallel: z.int(),
  holds_trials: z.boolean().describe("The trials' folders are inside the search's, which `--run-dir` named."),
  is_private: z.boolean().describe("Only its owner may read the recipe or the settings."),
});
export type SearchRecord = z.infer<typeof searchRecordSchema>;

const trialSchema = z.object({
  number: z.int().describe("Optuna's number for it, which also counts the points that were refused."),
  varied: z.array(z.string()),
  rungs: z.int().describe("At how many steps it has been compared with the others."),
  behind: z.string().optional().describe("Why it is to be pruned."),
  outcome: z.enum(["succeeded", "pruned", "failed"]).optional().describe("Absent until Optuna has been told."),
  message: z.string().optional(),
  value: z.number().optional().describe("Of the metric, for one that has succeeded."),
  is_retried: z.boolean().optional().describe("It goes on after a failure, which is all that Optuna can know of it."),
});
export type Trial = z.infer<typeof trialSchema>;

/** `progress.json`. Writing it is what makes a change count, also one to the journal. */
export const progressSchema = z.object({
  trials: z.array(trialSchema).describe("In the order of their runs."),
  refused: z.array(z.object({ varied: z.array(z.string()), message: z.string() })),
  horizon: z.int().optional().describe("How many steps a whole trial takes, by the first that told."),
  launches: z.int().describe("Grows with every attempt that is started."),
  journal_bytes: z.int().describe("What the journal has beyond this was cut short by a kill, and does not count."),
});
export type Progress = z.infer<typeof progressSchema>;

/** `drivers/N/request.json` */
export const driverRequestSchema = z.object({
  skip_preflight: z.boolean().optional(),
  queue: z.boolean().optional(),
  respect_others: z.boolean(),
  audience: audienceSchema.optional(),
  force: z.boolean().optional().describe("Continue trials whose state is unknown too."),
  retry_failed: z.boolean().optional(),
  python: z.string().optional().describe("On this machine, the Python that has Optuna."),
  runs_dir: z.string().optional().describe("On this machine, the project's folder for runs."),
  foreground: processSchema.optional().describe("The command whose end also stops the search."),
});
export type DriverRequest = z.infer<typeof driverRequestSchema>;

/** `site.json` */
export const siteSchema = z.object({
  cluster: z.record(z.string(), z.unknown()).describe("The cluster's settings, as they apply on the cluster itself."),
  python: z.array(z.string()).describe("The command that starts its Python."),
});
export type Site = z.infer<typeof siteSchema>;

/** `drivers/N/end.json` */
export const searchEndSchema = z.object({
  state: z.enum(["succeeded", "stopped", "failed", "cancelled"]),
  message: z.string(),
  exit_code: z.int().optional().describe("Of the error that ended it."),
  warnings: z.array(z.string()).optional().describe("Of a summary that could not be delivered."),
});
export type SearchEnd = z.infer<typeof searchEndSchema>;

/** How a search stands. */
export const searchViewSchema = z.object({
  state: z.enum([...searchEndSchema.shape.state.options, "running"]),
  message: z.string(),
  warnings: searchEndSchema.shape.warnings,
  progress: progressSchema,
});
export type SearchView = z.infer<typeof searchViewSchema>;
