import { existsSync } from "node:fs";
import { isAbsolute, join, normalize } from "node:path/posix";
import type { Cluster } from "../../schemas/cluster.ts";
import type { Plan } from "../../schemas/plan.ts";
import { taskScript } from "../../schemas/task.ts";
import { packageDir } from "../../src/base/install-paths.ts";
import { dependsOnUpstream } from "../../src/config/reference/upstream.ts";
import { fillLate, secretsOf, variablesOf } from "../../src/plan/late-values.ts";
import type { Launch } from "../../src/runs/launcher.ts";
import { dataFolderFor } from "../../src/training/requirements.ts";

/** These variables exist only inside a job, so it is not a problem if the login node lacks them. */
const JOB_VARIABLES =
  /^(SLURM_|RECIPE_|CUDA_|TORCHELASTIC_|MASTER_|GROUP_|ROLE_|(LOCAL_|NODE_)?(RANK|WORLD_SIZE)$|NNODES$|OMP_NUM_THREADS$|TMPDIR$)/;

/** The job's environment, as far as checking a plan's late values needs it. Secrets come from this machine. */
export function expectedEnvironment(plan: Plan, found: Record<string, string>, unseen: boolean): NodeJS.ProcessEnv {
  const { env, requires, ...submitted } = plan.launcher;
  const taken = (name: string) => unseen || JOB_VARIABLES.test(name) || name in (env ?? {});
  const own = [...secretsOf(plan), ...variablesOf([{ launcher: submitted } as Plan])];
  return {
    ...Object.fromEntries(variablesOf([plan]).flatMap((name) => (taken(name) ? [[name, "0"]] : []))),
    ...found,
    ...Object.fromEntries(own.map((name) => [name, process.env[name]])),
  };
}

export interface RequiredFiles {
  /** The paths to look for on the cluster. */
  paths: string[];
  /** Relative paths that the job's working folder will lack. */
  lacking: { path: string; problem: string }[];
}

/** Sorts out `launcher.requires.files` and the task's script. Paths with late values that `env` cannot fill are left out. */
export function requiredFiles(
  launches: readonly Launch[],
  cluster: Cluster,
  snapshot: readonly string[] | undefined,
  env?: Record<string, string>,
): RequiredFiles {
  const written = launches.flatMap(({ plan: { launcher, task } }) => [
    ...launcher.requires.files,
    ...[taskScript(task) ?? []].flat(),
  ]);
  const required: RequiredFiles = { paths: [], lacking: [] };
  const shipped = packageDir();
  for (const text of new Set(written)) {
    const reads = variablesOf([{ config: { text } } as unknown as Plan]);
    if (dependsOnUpstream(text) || reads.some((name) => env?.[name] === undefined)) continue;
    const filled = fillLate(text, { env, projectDir: ".", packageDir: shipped, clusterVars: cluster.vars });
    if (/\$\{(run|now|secret|hydra):/.test(filled) || (text.startsWith("${package:") && existsSync(filled))) continue;
    const path = normalize(filled).replace(/(?<=.)\/$/, "");
    const linked = throughLinks(cluster, path);
    const wanted = [path, ...launches.flatMap(({ plan }) => dataFolderFor(plan, path) ?? [])];
    if (isAbsolute(path) || path.startsWith("~/")) required.paths.push(path);
    else if (linked) required.paths.push(linked);
    else if (path !== "." && snapshot && !wanted.some((one) => throughLinks(cluster, one) || holds(snapshot, one))) {
      const here = wanted.find((one) => existsSync(join(launches[0]?.run.record.project ?? "", one)));
      const problem = here
        ? `${here} is not in the code snapshot, so the job would not find it. Add it to code.include in recipe.yaml, or copy it to the cluster and add it to the cluster's links.`
        : `${path} does not exist, neither in the project nor among the cluster's links.`;
      required.lacking.push({ path, problem });
    }
  }
  return required;
}

function holds(snapshot: readonly string[], path: string): boolean {
  return snapshot.some((file) => `${file}/`.startsWith(`${path}/`) || path.startsWith(`${file}/`));
}

/** Where a path in the job's working folder really is, if it lies under one of the cluster's links. */
export function throughLinks({ links }: Cluster, relative: string): string | undefined {
  const path = normalize(relative);
  const link = Object.entries(links).find(([name]) => `${path}/`.startsWith(`${normalize(name)}/`));
  return link && join(link[1], path.slice(normalize(link[0]).length));
}
