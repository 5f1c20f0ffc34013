import * as z from "zod";
import { parseDuration, toSeconds } from "./duration.ts";

const resources = <S extends z.ZodType>(schema: S, description: string): S =>
  schema.meta({ description, impact: "resources" });

function timeAdvice(text: string): string {
  const [, major, minor] = /^(\d+):(\d\d)$/.exec(text) ?? [];
  return major === undefined
    ? "write a time as 12:00:00, 2-12 (days-hours), 90m or 4h"
    : `is ambiguous: write ${major}:${minor}:00 for hours, or ${major}m${Number(minor)}s for minutes`;
}

/** Text that YAML and TypeScript take for a number when it is all digits. */
export const textOrNumber = z
  .union([z.string(), z.number()], {
    error: 'write one text or number. Slurm takes several names as one text, such as "gpu,debug"',
  })
  .transform(String)
  .pipe(z.string());

/** A number that may have been put in quotes. */
const quotable = (number: z.ZodNumber) =>
  z
    .union([z.int(), z.string().regex(/^\+?\d[\d_.eE]*$/, { error: "write a whole number" })], {
      error: "write a whole number",
    })
    .transform((value) => Number(String(value).replaceAll("_", "")))
    .pipe(number);

const time = textOrNumber
  // To Slurm, a bare number is minutes.
  .overwrite((text) => (/^\d+$/.test(text) ? `${text}m` : text))
  .refine((text) => (parseDuration(text) ?? 0) > 0, { error: (issue) => timeAdvice(String(issue.input)) });
export const seconds = z.union([z.number(), z.string()]).refine((value) => toSeconds(value) > 0, {
  error: "write a positive number of seconds, or a duration such as 90s, 10m or 1h",
});
const secondsOrAuto = z.union([z.number(), z.string()]).refine((value) => value === "auto" || toSeconds(value) > 0, {
  error: "write a positive number of seconds, or a duration such as 90s, 10m or 1h, or auto",
});
const memory = textOrNumber.refine((text) => !/^[1-9]\d{0,2}$/.test(text), {
  error: ({ input }) => `is megabytes to Slurm: write ${input}G, or ${input}M if that is meant`,
});
const options = z.record(
  z.string(),
  z.union([z.string(), z.number(), z.boolean()], {
    error: "write text, a number, or true for an option that takes no value",
  }),
);

/** What a cluster in `recipe.yaml` may set too. A value here beats the cluster's, so none has a default. */
export const schedulingShape = {
  time: resources(time.optional(), "Slurm's time limit: `12:00:00`, `2-12`, `90m`, `4h`, or a number of minutes."),
  partition: resources(textOrNumber.optional(), "The Slurm partition to submit to."),
  account: resources(textOrNumber.optional(), "The Slurm account to charge."),
  qos: resources(textOrNumber.optional(), "Slurm's quality of service."),
  constraint: resources(textOrNumber.optional(), "The features that Slurm's nodes must have."),
  cpus_per_task: resources(
    quotable(z.int().positive()).optional(),
    "The number of CPUs for each process that the launcher starts.",
  ),
  mem: resources(memory.optional(), "The memory for each node, such as `64G`. On Slurm, 0 asks for all of it."),
  container: resources(
    z
      .strictObject({
        runtime: z.enum(["pyxis", "apptainer"]).describe("The container runtime that the cluster has."),
        image: z.string().describe("The image's name or path."),
        mounts: z.array(z.string()).optional().describe("Further folders to mount in the container."),
      })
      .optional(),
    "On Slurm, a container for the workers to run in. The run's own folders are mounted for you.",
  ),
  sbatch: resources(
    options.optional(),
    "Any other options of `sbatch`, by their long names. Write `true` for one that takes no value.",
  ),
  srun: resources(
    options.optional(),
    "Any other options of `srun`, by their long names. Write `true` for one that takes no value.",
  ),
  python: resources(z.string().optional(), "The Python interpreter that runs the workers."),
  env: resources(
    z
      .record(
        z.string().regex(/^[A-Za-z_]\w*$/),
        z.union([z.string(), z.number(), z.boolean()], { error: 'write text, a number, or "" for an empty value' }),
      )
      .optional(),
    "Environment variables for the workers.",
  ),
  signal: resources(
    z.enum(["USR1", "USR2", "TERM"]).optional(),
    "The signal that warns workers of Slurm's time limit. It is `USR1` if unset.",
  ),
  grace: resources(
    seconds.optional(),
    "How long workers get to save, between being asked to stop and being killed. It is 120 seconds if unset.",
  ),
  max_requeues: resources(
    quotable(z.int().nonnegative()).optional(),
    "How many times a preempted job may be requeued. It is 100 if unset.",
  ),
};

export const DEFAULT_GRACE_SECONDS = 120;
export const DEFAULT_MAX_REQUEUES = 100;

export const launcherSchema = z.strictObject({
  nodes: resources(z.int().positive().default(1), "The number of machines."),
  nproc_per_node: resources(
    z.int().positive().optional(),
    "The number of ranks on each node. If unset, it is `gpus_per_node`, or 1 without GPUs.",
  ),
  gpus_per_node: resources(z.int().nonnegative().optional(), "The number of GPUs on each node."),
  gpu_share: resources(
    z.number().positive().max(1).optional(),
    "The fraction of a GPU that the run takes, on this machine or an SSH box. With 0.25, four runs share one.",
  ),
  mode: resources(
    z.enum(["rank", "node", "head"]).default("rank"),
    "`rank` starts one process for each rank, `node` one for each node, and `head` a single process for the whole run.",
  ),
  max_restarts: resources(
    z.int().nonnegative().default(0),
    "How many times a crashed run is restarted automatically, in the same allocation.",
  ),
  max_retries: resources(
    z.int().nonnegative().optional(),
    "How many times a crashed run asks for a new allocation, once its restarts are used up. It is 0 if unset.",
  ),
  stall_timeout: resources(
    secondsOrAuto.optional(),
    "End a run that has begun training and then reports nothing for this long, such as `10m`. `auto` learns the limit from the run's own pace.",
  ),
  start_timeout: resources(seconds.optional(), "End a run that has reported no event at all after this long."),
  requires: z
    .strictObject({
      min_gpus: resources(z.int().nonnegative().default(0), "Refuse to start with fewer GPUs than this."),
      files: resources(z.array(z.string()).default([]), "Refuse to start unless these paths exist."),
    })
    .prefault({}),
  setup: resources(
    z.array(z.string()).optional(),
    "Shell commands that a job on a cluster runs after the cluster's own `setup`.",
  ),
  ...schedulingShape,
});
export type LauncherSettings = z.infer<typeof launcherSchema>;

/** As a recipe may write them, such as `account: 462000`. */
export type WrittenLauncherSettings = Omit<LauncherSettings, keyof typeof schedulingShape> &
  z.input<z.ZodObject<typeof schedulingShape>>;

export function ranksPerNode(launcher: Pick<LauncherSettings, "nproc_per_node" | "gpus_per_node">): number {
  return launcher.nproc_per_node ?? (launcher.gpus_per_node || 1);
}

export function worldSize(launcher: LauncherSettings): number {
  return launcher.nodes * ranksPerNode(launcher);
}
