import * as z from "zod";
import { schedulingShape, textOrNumber } from "./launcher.ts";

const sshSchema = z.strictObject(
  {
    host: z.string().min(1).describe("A host name, `user@host`, or an alias in the SSH config."),
    config: z.string().optional().describe("An SSH config file in place of `~/.ssh/config`."),
    transport: z
      .enum(["auto", "ssh2", "openssh"])
      .default("auto")
      .describe("`auto` runs the system's `ssh` wherever there is one, and otherwise the built-in `ssh2`."),
  },
  { error: ({ code }) => (code === "invalid_type" ? "write it as ssh: { host: NAME }" : undefined) },
);
export type SshSettings = z.infer<typeof sshSchema>;

const clusterPath = z.string().regex(/^~?\//, "must start with / or ~/ (variables are not expanded)");

/** YAML would turn the version 1.10 into 1.1. */
const textOrInteger = z
  .union([z.string(), z.int()], { error: "put this value in quotes" })
  .transform(String)
  .pipe(z.string());

/** A card sold as 80 GB holds about 80 GiB, so all the spellings mean GiB. */
const gibibytes = textOrNumber
  .transform((text) => Number(text.replace(/ ?G(i?B)?$/i, "")))
  .pipe(z.number({ error: "write a size in GiB, such as 80" }).positive());

export const clusterSchema = z.strictObject({
  ssh: sshSchema.optional().describe("Leave out on a login node."),
  dir: clusterPath
    // Slurm drops a backslash from a log's path, and a colon would split PYTHONPATH.
    .regex(/^[^\\:\r\n]*$/, "cannot hold a backslash, a colon or a newline")
    .describe("Holds runs and code snapshots. All nodes must share it."),
  setup: z
    .union(
      [
        z.array(z.string()),
        z
          .string()
          .transform((lines) => [lines])
          .pipe(z.array(z.string())),
      ],
      { error: "write a list of shell lines, with quotes around any that holds a colon" },
    )
    .prefault([])
    .describe("Shell lines that run before the pre-flight, before sbatch and before the job."),
  node: z
    .union([z.string().min(1), z.literal(false)])
    .optional()
    .describe(
      "The Node.js 20+ that supervises jobs there. One is found or sent if unset. `false` runs jobs unguarded.",
    ),
  vars: z.record(z.string(), textOrInteger).prefault({}).describe("The values of `${cluster:NAME}`."),
  links: z
    .record(z.string().regex(/^(?!\/|(.*\/)?\.{0,2}(\/|$))/, "must be a path inside the working folder"), clusterPath)
    .refine(
      (links) => Object.keys(links).every((name, _, names) => !names.some((other) => name.startsWith(`${other}/`))),
      "one link cannot lie under another",
    )
    .default({})
    .describe("Symbolic links to make in the job's working folder."),
  gpu_memory: gibibytes
    .optional()
    .describe("The GiB of one GPU, such as 80. A plan that would not fit is caught before it is submitted."),
  ...schedulingShape,
});
export type Cluster = z.infer<typeof clusterSchema>;
