import * as z from "zod";
import { schedulingShape, seconds, textOrNumber } from "./launcher.ts";

const sshSchema = z.strictObject(
  {
    host: z.string().min(1).describe("A host name, `user@host`, or an alias in the SSH config."),
    config: z.string().optional().describe("An SSH config file to read instead of `~/.ssh/config`."),
    transport: z
      .enum(["auto", "ssh2", "openssh"])
      .default("auto")
      .describe(
        "The SSH client: `openssh` is the system's `ssh`, and `ssh2` is built in. `auto` uses the system's if there is one.",
      ),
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

// Slurm drops a backslash from a log's path, and a colon would split PYTHONPATH.
const clusterDir = clusterPath.regex(/^[^\\:\r\n]*$/, "cannot hold a backslash, a colon or a newline");

const nodePath = z.string().min(1);
const NODE =
  "The path of Node.js 20 or newer on the cluster, which runs the supervisor. If unset, `recipe` finds one there or uploads one.";

const commonShape = {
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
    .describe(
      "Shell commands, such as `module load cuda`, that run before the pre-flight and before the job, and on Slurm also before `sbatch`.",
    ),
  vars: z
    .record(z.string(), textOrInteger)
    .prefault({})
    .describe("Values that differ between clusters. A config reads one as `${cluster:NAME}`."),
  links: z
    .record(z.string().regex(/^(?!\/|(.*\/)?\.{0,2}(\/|$))/, "must be a path inside the working folder"), clusterPath)
    .refine(
      (links) => Object.keys(links).every((name, _, names) => !names.some((other) => name.startsWith(`${other}/`))),
      "one link cannot lie under another",
    )
    .default({})
    .describe("Symbolic links to create in the job's working folder, as in `{ data: /scratch/me/data }`."),
};

const gpuMemory = gibibytes
  .optional()
  .describe(
    "The memory of one GPU in GiB, such as 80. With it, the pre-flight catches a plan of the built-in trainer that would not fit.",
  );

const slurmSchema = z.strictObject({
  kind: z.literal("slurm").optional().describe("A cluster without a `kind` is a Slurm cluster."),
  ssh: sshSchema
    .optional()
    .describe("How to reach the login node. Leave it out if you run `recipe` on the login node itself."),
  dir: clusterDir.describe("The folder on the cluster that holds runs and code snapshots. All nodes must see it."),
  setup: commonShape.setup,
  node: z
    .union([nodePath, z.literal(false)])
    .optional()
    .describe(`${NODE} With \`false\`, jobs run without a supervisor.`),
  vars: commonShape.vars,
  links: commonShape.links,
  gpu_memory: gpuMemory,
  ...schedulingShape,
});
export type SlurmCluster = z.infer<typeof slurmSchema>;

const { python, env, grace, max_requeues, cpus_per_task, mem } = schedulingShape;

const boxSchema = z.strictObject({
  kind: z.literal("ssh").describe("Makes this an SSH box: one machine without a scheduler."),
  ssh: sshSchema,
  dir: clusterDir.describe("The folder on that machine that holds runs and code snapshots."),
  node: nodePath.optional().describe(NODE),
  ...commonShape,
  ...{ python, env, grace },
});
export type Box = z.infer<typeof boxSchema>;

const objectName = textOrInteger.pipe(
  z.string().regex(/^[a-z\d]([a-z\d.-]*[a-z\d])?$/, "must be lower-case letters, digits, dots and dashes"),
);

/** The pods of a run find each other and are replaced through these, so they are not the user's to set. */
const OWN_POD_KEYS = ["restartPolicy", "hostname", "subdomain"];

const isMainContainer = (container: unknown): boolean =>
  z.object({ name: z.literal("main").optional() }).safeParse(container).success;

const kubernetesSchema = z.strictObject({
  kind: z.literal("kubernetes").describe("Makes this a Kubernetes cluster, which is reached through your `kubectl`."),
  kubeconfig: z.string().min(1).optional().describe("The kubeconfig file. If unset, `kubectl` reads its usual one."),
  context: textOrInteger.optional().describe("The context in that file. If unset, the current context is used."),
  namespace: objectName.optional().describe("The namespace of the jobs. If unset, the context's namespace is used."),
  image: z
    .string()
    .regex(/^\S+$/, "write an image's name, such as pytorch/pytorch:latest")
    .describe("The container image. It needs bash, GNU's core tools, tar and Python."),
  claim: objectName.describe("A PersistentVolumeClaim that all pods share. It holds runs and code snapshots."),
  dir: z
    .string()
    .regex(/^\/\w[\w./-]*$/, "must be an absolute path of letters, digits, dots and dashes")
    .default("/recipe")
    .describe("Where the claim is mounted in the pods."),
  queue: objectName.optional().describe("The Kueue queue that admits the runs' Jobs."),
  service_account: objectName
    .optional()
    .describe(
      "The service account of the driver, the pod that starts runs which have to wait. Workers do not get this account.",
    ),
  pod: z
    .record(z.string(), z.json())
    .refine((spec) => !OWN_POD_KEYS.some((key) => key in spec), `cannot set ${OWN_POD_KEYS.join(", ")}`)
    .refine(
      ({ containers = [] }) => Array.isArray(containers) && containers.length < 2 && containers.every(isMainContainer),
      "containers can only add to the one called main. Another would keep the GPUs after the run, so write it under initContainers, with restartPolicy: Always",
    )
    .default({})
    .describe("Fields to merge into the spec of every pod, such as `tolerations`."),
  placement_timeout: seconds
    .default("15m")
    .describe(
      "How long a run's pods may hold GPUs while they wait for its other pods, or for their own containers, to start.",
    ),
  node: nodePath.optional().describe(NODE),
  ...commonShape,
  gpu_memory: gpuMemory,
  ...{ python, env, grace, max_requeues, cpus_per_task, mem },
});
export type KubernetesCluster = z.infer<typeof kubernetesSchema>;

export const clusterKinds = { slurm: slurmSchema, ssh: boxSchema, kubernetes: kubernetesSchema };

export const clusterSchema = z.discriminatedUnion("kind", [slurmSchema, boxSchema, kubernetesSchema], {
  error: ({ code }) => (code === "invalid_union" ? "write slurm, ssh or kubernetes" : undefined),
});
export type Cluster = z.infer<typeof clusterSchema>;

export function sshOf(cluster: Cluster): SshSettings | undefined {
  return "ssh" in cluster ? cluster.ssh : undefined;
}
