import * as z from "zod";

const program = {
  script: z.string().optional().describe("A Python file, relative to the project."),
  module: z.string().optional().describe("A module to run as `python -m` does, in place of `script`."),
  args: z.array(z.string()).default([]),
};

const attach = z
  .boolean()
  .optional()
  .describe("Adds our callback to each Lightning or Transformers `Trainer`, and resumes it from the run's checkpoint.");

const cwd = z.string().optional().describe("The working folder, relative to the project. The project's own if unset.");

const hydraSettingsSchema = z.lazy(() => {
  const section = z.record(z.string(), z.unknown());
  return z.object({
    groups: section.describe("The option of each of Hydra's own groups that the job loads. Null loads none."),
    job: section,
    callbacks: section.optional(),
    job_logging: section.optional(),
    hydra_logging: section.optional(),
    verbose: z.unknown().optional(),
    searchpath: z.array(z.unknown()).optional(),
    output_subdir: z.unknown().optional(),
    overrides: z.array(z.string()).optional().describe("Overrides of the options in `groups`, which Hydra applies."),
    multirun: section.optional().describe("`hydra.sweeper.params`, in the unswept plan of a tree that sweeps."),
    max_batch_size: z.number().optional(),
    launcher: z
      .object({ name: z.string(), settings: section })
      .optional()
      .describe("submitit's launcher, as the program sees it. The plan's own `launcher` holds what takes effect."),
  });
});
export type HydraSettings = z.infer<typeof hydraSettingsSchema>;

export const taskSchema = z.lazy(() =>
  z.discriminatedUnion("kind", [
    z.object({
      kind: z.literal("python_function"),
      target: z.string(),
      instantiate: z.boolean().default(true),
      kwargs: z.boolean().optional().describe("Passes each top-level key of the config as a keyword argument."),
      attach,
    }),
    z.object({
      kind: z.literal("python_script"),
      ...program,
      attach,
      cwd,
      config: z.enum(["file", "flags", "overrides", "none"]).default("file").describe("How the config is passed."),
      config_flag: z.string().optional().describe("The flag that precedes the config file's path."),
      switches: z
        .array(z.string())
        .optional()
        .describe("Under `flags`, the boolean keys that take no value: `--key` if true, nothing if false."),
    }),
    z.object({ kind: z.literal("command"), argv: z.array(z.string()).min(1), cwd }),
    z.object({
      kind: z.literal("hydra"),
      ...program,
      attach,
      config_name: z.string().describe("The primary config's name, without its extension."),
      choices: z.record(z.string(), z.unknown()).default({}).describe("Becomes `hydra.runtime.choices`."),
      chdir: z.boolean().optional().describe("The tree's `hydra.job.chdir`."),
      hydra: hydraSettingsSchema.optional().describe("The tree's `hydra` node, if the recipe has `hydra_settings`."),
      config_dir: z.string().optional().describe("The folder that `hydra.compose` reads, relative to the project."),
      references: z
        .array(z.object({ path: z.array(z.string()), text: z.string() }))
        .optional()
        .describe("The config's references as written. The job puts them back, so that they follow what is assigned."),
      config_store: z
        .array(z.string())
        .optional()
        .describe("A defaults list of configs in Hydra's ConfigStore, which Hydra merges under the plan's config."),
      structured: z
        .array(z.object({ name: z.string(), package: z.string() }))
        .optional()
        .describe("The configs of a bound ConfigStore that the config was merged from. They give it its types."),
      integer_keys: z
        .array(z.array(z.string()))
        .optional()
        .describe("The paths whose last key is an integer in the YAML. In a plan, every key is text."),
      resume: z
        .array(z.object({ path: z.array(z.string()), value: z.unknown() }))
        .default([])
        .describe("Values that the worker sets on later attempts."),
    }),
  ]),
);
export type Task = z.infer<typeof taskSchema>;

/** The function that trains our own decoder. Plans store this name. */
export const TRAINER_TARGET = "recipe_worker.train.main";

/** The Python file that a task runs, if it names one. */
export function taskScript(task: Task | null): string | undefined {
  return task && "script" in task ? task.script : undefined;
}
