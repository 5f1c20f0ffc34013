import type { SlurmCluster } from "../../schemas/cluster.ts";
import { UsageError } from "../../src/base/errors.ts";
import { shellPath, shellQuote } from "../../src/base/shell.ts";
import { SUPERVISOR_NODE_OPTIONS } from "../process/node-options.ts";
import { dirAssignment, setupLines } from "../remote/login-node.ts";
import { plainName, runPath } from "../remote/paths.ts";
import { undoSetup } from "../remote/setup-lines.ts";
import { packagePath } from "../remote/stored.ts";
import { gpusSharedByRanks, PER_TASK_VARIABLES } from "./gpu-request.ts";
import { SHELL_DIR } from "./login.ts";
import { directives, optionWords } from "./options.ts";
import type { Resources } from "./resources.ts";
import type { Job, Submission } from "./submission.ts";

/** The sbatch script. Without `isSupervised`, a few lines of shell stand in for the supervisor. */
export function jobScript(job: Job, submission: Submission, cluster: SlurmCluster, isSupervised: boolean): string {
  const { resources } = job;
  const setup = [...cluster.setup, ...(resources.setup ?? [])];
  const part = submission.jobs.indexOf(job);
  const program = `$RECIPE_PACKAGE_DIR/${isSupervised ? "dist/job.mjs" : `${SHELL_DIR}/unguarded.sh`}`;
  const node = `NODE_OPTIONS='' "$(<"$recipe_job/node")" ${SUPERVISOR_NODE_OPTIONS.join(" ")}`;
  const runner = `${isSupervised ? node : "bash"} "${program}"`;
  const settings = `"$recipe_job/${part}.${isSupervised ? "json" : "sh"}" "$1" "$recipe_signal"`;
  const sections = [
    ["#!/bin/bash", ...directives(job.options)],
    undoSetup(cluster),
    [
      dirAssignment(cluster),
      `recipe_job=$recipe_dir/jobs/${submission.name}`,
      ...chooseRun(job, part),
      `export RECIPE_PROJECT_DIR=$RECIPE_RUN_DIR/work/${plainName(job.codeHash.slice(0, 12))}`,
      `export RECIPE_PACKAGE_DIR=$recipe_dir/${packagePath()}`,
      `export RECIPE_CLUSTER_VARS=${shellQuote(JSON.stringify(cluster.vars))}`,
      `export RECIPE_SIGNAL=${resources.signal} RECIPE_IGNORED_SIGNAL=${resources.signalIsDefault ? resources.signal : "''"}`,
    ],
    [
      "# Starts the workers with srun, records how they end, and requeues the job if they saved and stopped.",
      "supervise() {",
      "  set +eu; trap - ERR",
      `  ${[runner, settings, ...startWorkers(resources, cluster)].join(" \\\n    ")} &`,
      "  recipe_pid=$!",
      `  trap 'kill -WINCH "$recipe_pid"' USR1 USR2; trap 'kill -TERM "$recipe_pid"' TERM`,
      '  while kill -0 "$recipe_pid" 2>/dev/null; do wait "$recipe_pid"; done',
      '  wait "$recipe_pid"; recipe_code=$?',
      `  [[ -s ${program} ]] || echo "The file ${program} is gone, perhaps purged. recipe resume sends it again."`,
      "  exit $recipe_code",
      "}",
    ],
    [
      "recipe_pid='' recipe_signal=''",
      "trap 'recipe_signal=warning' USR1 USR2; trap 'recipe_signal=term' TERM",
      `trap '[[ $recipe_pid ]] || supervise "the script of the job ended early"' EXIT`,
      ...setupLines({ setup }, 'supervise "a setup line failed"'),
      "supervise ''",
    ],
  ];
  return `${sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join("\n"))
    .join("\n\n")}\n`;
}

function chooseRun({ launches, resources }: Job, part: number): string[] {
  if (launches.length === 1) return [`export RECIPE_RUN_DIR=$recipe_dir/${runPath(launches[0].run.record)}`];
  return [
    `mapfile -t recipe_runs <"$recipe_job/${part}.runs"`,
    "export RECIPE_RUN_DIR=$recipe_dir/${recipe_runs[SLURM_ARRAY_TASK_ID]}",
    ...(resources.sbatch.output ? [] : ['exec >>"$RECIPE_RUN_DIR/slurm.log" 2>&1']),
  ];
}

/** The command that starts the workers, in lines. */
function startWorkers({ sbatch, srun, container, python }: Resources, cluster: SlurmCluster): string[] {
  const variables = Object.entries(cluster.env ?? {}).map(([name, value]) => shellQuote(`${name}=${value}`));
  const mounts = container ? mountsOf(container, cluster) : [];
  const pyxis = container?.runtime === "pyxis" && [
    `--container-image=${shellPath(container.image).replace(/^~/, '"$HOME"')}`,
    `--container-mounts=${mounts.join()}`,
    '--container-workdir="$RECIPE_PROJECT_DIR"',
  ];
  // The home folder, and the cache of tokens in it, would go with the container.
  const cache = pyxis ? ['"RECIPE_CACHE=${RECIPE_CACHE:-$recipe_dir/cache}"'] : [];
  const unbound = gpusSharedByRanks(sbatch) ? ["env", ...PER_TASK_VARIABLES.map((name) => `-u ${name}`)] : [];
  const apptainer = container?.runtime === "apptainer" && [
    `apptainer exec \${CUDA_VISIBLE_DEVICES:+--nv} --pwd "$RECIPE_PROJECT_DIR"`,
    ...mounts.map((mount) => `--bind ${mount}`),
    shellPath(container.image),
    // An image's own variables beat those that are set outside it.
    ...(variables.length > 0 ? ["env", ...variables] : []),
  ];
  const lines = [
    [...unbound, "srun", ...optionWords(srun)],
    pyxis,
    [`bash "$RECIPE_PACKAGE_DIR/${SHELL_DIR}/task.sh"`, ...cache, ...variables, "--"],
    apptainer,
    [shellPath(python), '-u "$RECIPE_PACKAGE_DIR/worker/recipe_worker/__main__.py"'],
  ];
  return lines.flatMap((words) => (words ? [words.join(" ")] : []));
}

/** Shell words of the form SOURCE:TARGET: the cluster's `dir`, what its links point to, and the user's own. */
function mountsOf(container: NonNullable<Resources["container"]>, cluster: SlurmCluster): string[] {
  const ours = [cluster.dir, ...Object.values(cluster.links)];
  const unfit = ours.find((path) => /[,:]/.test(path));
  if (unfit) throw new UsageError(`${unfit} cannot be mounted in a container, because it holds a comma or a colon.`);
  const word = (path: string): string => shellPath(path).replace(/^~/, '"$HOME"');
  const mounts = [...new Set([...ours, ...(container.mounts ?? [])])];
  return mounts.map((mount) => (mount.includes(":") ? word(mount) : `${word(mount)}:${word(mount)}`));
}
