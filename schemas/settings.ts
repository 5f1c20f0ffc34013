import * as z from "zod";
import { clusterSchema } from "./cluster.ts";

/** `recipe.yaml`, with the user's own merged over it. */
export const settingsSchema = z.strictObject({
  runs_dir: z.string().default("runs").describe("Where run folders go, relative to the project."),
  code: z
    .strictObject({
      include: z.array(z.string()).default([]).describe("Globs to record although git ignores them."),
      exclude: z.array(z.string()).default([]).describe("Globs to leave out of the code snapshot."),
    })
    .prefault({}),
  clusters: z.record(z.string(), clusterSchema).default({}),
});
export type Settings = z.infer<typeof settingsSchema>;
