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
    .describe("Where run folders go, relative to the project."),
  code: z
    .strictObject({
      include: globs
        .default([])
        .describe("Globs to record although git ignores them, or although they look like secrets."),
      exclude: globs.default([]).describe("Globs to leave out of the code snapshot."),
      shared: z
        .array(sharedFolder, { error: "write a list of folders, such as [mlruns]" })
        .default([])
        .describe("Folders that are never recorded, and that every working copy links to."),
    })
    .prefault({}),
  queue: z
    .strictObject({
      respect_others: z
        .boolean()
        .default(false)
        .describe("Wait for GPUs on which other programs are computing. Otherwise they are only chosen last."),
    })
    .prefault({}),
  notify: z
    .array(notifyRuleSchema, { error: "write a list, such as [{ on: [failed], webhook_env: SLACK_URL }]" })
    .default([])
    .describe("Who is told when a run fails, hangs or ends."),
  trackers: z
    .array(trackerSchema, { error: "write a list, such as [{ kind: tensorboard }]" })
    .default([])
    .describe("The experiment trackers that each run is sent to."),
  clusters: z.record(z.string(), clusterSchema).default({}),
});
export type Settings = z.infer<typeof settingsSchema>;
