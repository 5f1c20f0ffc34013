import type { SlurmCluster } from "../../schemas/cluster.ts";
import { UsageError } from "../../src/base/errors.ts";
import { type Launch, type LaunchOptions, parentsOf } from "../../src/runs/launcher.ts";
import { RunFolder } from "../../src/runs/store/folder.ts";
import { submissionName } from "../remote/handle.ts";
import { inCluster, plainName, runPath } from "../remote/paths.ts";
import { withKeptPython } from "../remote/python/environments.ts";
import { refuseGpuShare } from "../remote/settings.ts";
import { codeHashOf } from "../remote/submit.ts";
import { type JobRecord, jobOf } from "./handle.ts";
import type { Options } from "./options.ts";
import { type Resources, resourcesOf } from "./resources.ts";

/** Slurm's default MaxArraySize, which stands in until the cluster has been asked. */
export const DEFAULT_ARRAY_SIZE = 1001;

/** What one launch asks of Slurm. */
export interface Submission {
  /** Its folder in the cluster's `jobs/`. */
  name: string;
  jobs: Job[];
  /** The folders of the runs that must succeed first. */
  after: string[];
  /** Whether each job waits for the one before it. Slurm can limit parallel tasks only within a single array. */
  inTurn: boolean;
}

/** One call of sbatch: a job, or an array with a task for each launch. */
export interface Job {
  launches: [Launch, ...Launch[]];
  resources: Resources;
  codeHash: string;
  options: Options;
}

export function planSubmission(
  launches: readonly Launch[],
  options: LaunchOptions,
  { name: place, cluster }: { name: string; cluster: SlurmCluster },
  arraySize: number,
): Submission {
  const name = submissionName(launches);
  const { code, maxParallel } = options;
  // In a pipeline's pre-flight, the stages before this one have yet to be made.
  const after = parentsOf(launches, options).filter(({ dir }) => RunFolder.isAt(dir));
  const parents = after.map((run) => {
    const { id } = jobOf(run) ?? {};
    if (run.record.launcher.place === place && id) return id;
    throw new UsageError(
      `${run.id} is not a job on ${place}, so a job there cannot wait for it. Launch once it has ended.`,
    );
  });

  const groups = new Map<string, Omit<Job, "options">>();
  for (const launch of launches) {
    refuseGpuShare(launch.plan, place);
    const resources = resourcesOf(launch.plan.launcher, withKeptPython(launch, cluster));
    const codeHash = codeHashOf(launch, { code });
    const key = JSON.stringify([resources, codeHash, launch.run.record.created]);
    if (groups.has(key)) groups.get(key)?.launches.push(launch);
    else groups.set(key, { launches: [launch], resources, codeHash });
  }
  const arrays = [...groups.values()].flatMap((group) =>
    chunks(group.launches, Math.max(arraySize, 1)).map((chunk) => ({ ...group, launches: chunk })),
  );

  const jobs = arrays.map((job, part) => {
    const { record } = job.launches[0].run;
    const size = job.launches.length;
    const log = size > 1 ? `jobs/${name}/${part}-%a.log` : `${runPath(record)}/slurm.log`;
    const { sbatch } = job.resources;
    if (sbatch.chdir && !sbatch.output && cluster.dir.startsWith("~")) {
      throw new UsageError(`With the sbatch option chdir, write the dir of ${place} in full: Slurm does not expand ~.`);
    }
    const dependencies = [sbatch.dependency, parents.length > 0 && `afterok:${parents.join(":")}`].filter(Boolean);
    const options = {
      "job-name": `${plainName(record.recipe)}.${plainName(record.id)}`,
      array: size > 1 && `0-${size - 1}${maxParallel ? `%${maxParallel}` : ""}`,
      // sbatch is run in the home folder, and does not expand `~`.
      output: inCluster({ ...cluster, dir: cluster.dir.replaceAll("%", "%%") }, log).replace(/^~\//, ""),
      ...sbatch,
      ...(parents.length > 0 ? { dependency: dependencies.join(), "kill-on-invalid-dep": "yes" } : {}),
    };
    return { ...job, options };
  });
  const inTurn = maxParallel !== undefined && maxParallel < launches.length && jobs.length > 1;
  return { name, jobs, inTurn, after: after.map((run) => String(run.record.launcher.dir)) };
}

/** What each run records of its job, before Slurm has given it an id. */
export function jobRecords({ name, jobs }: Submission, monitored: boolean): { launch: Launch; job: JobRecord }[] {
  return jobs.flatMap(({ launches, options }, part) =>
    launches.map((launch, index) => {
      const task = launches.length > 1 ? { task: index } : {};
      const job = {
        attempt: launch.attempt,
        submission: name,
        part,
        ...task,
        name: `${options["job-name"]}`,
        monitored,
      };
      return { launch, job };
    }),
  );
}

function chunks<T>(items: readonly T[], size: number): [T, ...T[]][] {
  const count = Math.ceil(items.length / size);
  return Array.from({ length: count }, (_, index) => items.slice(index * size, (index + 1) * size) as [T, ...T[]]);
}
