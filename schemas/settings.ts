import * as z from "zod";
import { notifyRuleSchema, trackerSchema } from "./audience.ts";
import { clusterSchema } from "./cluster.ts";

const globs = z.array(
  z.string().refine((glob) => !glob.startsWith("!"), { error: "a glob cannot be negated with !: narrow the others" }),
  { error: 'write a list of globs, such as ["*.ipynb", docs/]' },
);

const sharedFolder = z
  .string()
  .overwrite((path) => path.replace(/^\.\/|\/+$/g, ""))
  .regex(/^(?!~|(.*\/)?\.{0,2}(\/|$))[^*?]+$/, "write the path of a folder inside the project, without wildcards");

/** `recipe.yaml`, with the user's own merged over it. */
export const settingsSchema = z.strictObject({
  runs_dir: z
    .string({ error: "write a folder's path" })
    .refine((path) => !/\$[{\w]/.test(path), {
      error:
        "variables are not filled in here: write the path out, in ~/.config/recipe/recipe.yaml if it is yours alone",
    })
    .default("runs")
    .describe("The folder that holds the run folders on this machine, relative to the project."),
  code: z
    .strictObject({
      include: globs
        .default([])
        .describe(
          "Globs of files to put in the code snapshot even though git ignores them, or they look like secrets.",
        ),
      exclude: globs.default([]).describe("Globs of files to leave out of the code snapshot."),
      shared: z
        .array(sharedFolder, { error: "write a list of folders, such as [mlruns]" })
        .default([])
        .describe(
          "Folders that all runs share, such as `mlruns`. They stay out of the code snapshot, and each run's copy of the code links to them.",
        ),
    })
    .prefault({}),
  queue: z
    .strictObject({
      respect_others: z
        .boolean()
        .default(false)
        .describe(
          "If true, runs in the GPU queue wait for a GPU that another program is computing on. If false, such a GPU is used, but chosen last.",
        ),
    })
    .prefault({}),
  notify: z
    .array(notifyRuleSchema, { error: "write a list, such as [{ on: [failed], webhook_env: SLACK_URL }]" })
    .default([])
    .describe("Rules that send a message when a run starts, fails, hangs or ends."),
  trackers: z
    .array(trackerSchema, { error: "write a list, such as [{ kind: tensorboard }]" })
    .default([])
    .describe("The experiment trackers that each run is sent to."),
  clusters: z.record(z.string(), clusterSchema).default({}).describe("The clusters that `--on` can choose, by name."),
});
export type Settings = z.infer<typeof settingsSchema>;
