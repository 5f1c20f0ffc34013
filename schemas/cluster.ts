import * as z from "zod";
import { schedulingShape } from "./launcher.ts";

export const clusterSchema = z.strictObject({
  ssh: z
    .strictObject({
      host: z.string().describe("A host name, or an alias in the SSH config."),
      config: z.string().optional().describe("An SSH config file in place of `~/.ssh/config`."),
      transport: z.enum(["auto", "ssh2", "openssh"]).default("auto"),
    })
    .optional()
    .describe("Leave out on a login node."),
  dir: z.string().describe("Holds runs and code snapshots. All nodes must share it."),
  setup: z.array(z.string()).default([]).describe("Shell lines that run before the job and the pre-flight."),
  vars: z.record(z.string(), z.string()).default({}).describe("The values of `${cluster:NAME}`."),
  links: z.record(z.string(), z.string()).default({}).describe("Symbolic links to make in the job's working folder."),
  ...schedulingShape,
});
export type Cluster = z.infer<typeof clusterSchema>;
