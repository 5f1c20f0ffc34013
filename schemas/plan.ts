import * as z from "zod";
import { launcherSchema } from "./launcher.ts";
import { taskSchema } from "./task.ts";

export const PLAN_FORMAT = 1;

/** Mildest first. `unknown` is an untagged key, and is treated as `numerics`. */
export const impacts = ["cosmetic", "resources", "numerics", "unknown", "checkpoint"] as const;
const impactSchema = z.enum(impacts);
export type Impact = z.infer<typeof impactSchema>;

const keyMetaSchema = z.object({
  impact: impactSchema,
  origins: z
    .array(z.object({ from: z.string(), value: z.string().optional() }))
    .describe("Oldest first: `default`, a file and line, or an override's text, each with the value as written there."),
});
export type KeyMeta = z.infer<typeof keyMetaSchema>;

/** Lazy, like the task's, because building it takes milliseconds that `recipe plan` has no use for. */
export const planSchema = z.lazy(() =>
  z.object({
    format: z.literal(PLAN_FORMAT),
    recipe: z.string().describe("The recipe's name."),
    hash: z.string().describe("SHA-256 of the config, the task, the callbacks and the launch shape."),
    overrides: z.array(z.string()),
    config: z.record(z.string(), z.unknown()).describe("Text may hold late values; a literal `${` is written `\\${`."),
    task: taskSchema.nullable().describe("Null for a YAML file alone, which can be planned but not run."),
    launcher: launcherSchema,
    callbacks: z.array(z.object({ name: z.string(), options: z.record(z.string(), z.unknown()) })),
    derived: z.record(z.string(), z.unknown()),
    derived_hash: z
      .string()
      .optional()
      .describe("SHA-256 of `derived`, which `hash` does not cover. Plans from version 0.1.0 do not have it."),
    meta: z.looseObject({
      keys: z
        .record(z.string(), keyMetaSchema)
        .describe(
          "By dotted path; a list of plain values is one key. The launcher's keys are `launcher.KEY`, or `recipe.launcher.KEY` if the config has a `launcher`.",
        ),
      floats: z.array(z.string()).describe("Paths in the config of floats with a whole value, such as `1.0`."),
      integer_keys: z.array(z.array(z.string())).optional().describe("Paths whose last key is an integer in Python."),
    }),
  }),
);

/** A compiled recipe. Launchers and workers read only the plan, and never the recipe itself. */
export type Plan = z.infer<typeof planSchema>;
