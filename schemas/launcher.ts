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
  partition: resources(textOrNumber.optional(), "Slurm's partition."),
  account: resources(textOrNumber.optional(), "The account to charge."),
  qos: resources(textOrNumber.optional(), "Slurm's quality of service."),
  constraint: resources(textOrNumber.optional(), "Features that the nodes must have."),
  cpus_per_task: resources(quotable(z.int().positive()).optional(), "CPUs for each task."),
  mem: resources(memory.optional(), "Memory for each node, such as `64G`. 0 is all of it."),
  container: resources(
    z
      .strictObject({
        runtime: z.enum(["pyxis", "apptainer"]),
        image: z.string(),
        mounts: z.array(z.string()).optional(),
      })
      .optional(),
    "A container to run in. The run's own folders are mounted for you.",
  ),
  sbatch: resources(options.optional(), "Any other sbatch option, by its long name."),
  srun: resources(options.optional(), "Any other srun option, by its long name."),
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
    "The signal that warns workers of Slurm's time limit. USR1 if unset.",
  ),
  grace: resources(
    seconds.optional(),
    "How long workers get to save, between being asked to stop and being killed. 120 seconds if unset.",
  ),
  max_requeues: resources(
    quotable(z.int().nonnegative()).optional(),
    "How often a preempted job is requeued. 100 if unset.",
  ),
};

export const DEFAULT_GRACE_SECONDS = 120;
export const DEFAULT_MAX_REQUEUES = 100;

export const launcherSchema = z.strictObject({
  nodes: resources(z.int().positive().default(1), "Number of machines."),
  nproc_per_node: resources(z.int().positive().optional(), "Ranks on each node. `gpus_per_node` if unset, else 1."),
  gpus_per_node: resources(z.int().nonnegative().optional(), "GPUs on each node."),
  gpu_share: resources(
    z.number().positive().max(1).optional(),
    "The part of a GPU that the run takes, on this machine or an SSH box. With 0.25, four runs share one.",
  ),
  mode: resources(
    z.enum(["rank", "node", "head"]).default("rank"),
    "Start a process for each `rank`, for each `node`, or one in all (`head`).",
  ),
  max_restarts: resources(z.int().nonnegative().default(0), "How often a crashed run is resumed by itself."),
  max_retries: resources(
    z.int().nonnegative().optional(),
    "How often a crashed run asks for a new allocation, once its restarts are used up. 0 if unset.",
  ),
  stall_timeout: resources(
    secondsOrAuto.optional(),
    "End a run that has begun training and then reports nothing this long. `auto` learns the limit from the run.",
  ),
  start_timeout: resources(seconds.optional(), "End a run that has reported no event at all after this long."),
  requires: z
    .strictObject({
      min_gpus: resources(z.int().nonnegative().default(0), "Refuse to start with fewer GPUs than this."),
      files: resources(z.array(z.string()).default([]), "Refuse to start unless these paths exist."),
    })
    .prefault({}),
  setup: resources(z.array(z.string()).optional(), "Lines of bash that a cluster's job runs after the cluster's own."),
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
