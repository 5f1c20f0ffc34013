import type { Cluster } from "../../schemas/cluster.ts";
import { UsageError } from "../../src/base/errors.ts";
import { shellPath, shellQuote } from "../../src/base/shell.ts";
import { jobLinks } from "../remote/job-links.ts";
import { setupLines } from "../remote/login-node.ts";
import { plainName, runPath } from "../remote/paths.ts";
import { codePath, packagePath } from "../remote/upload.ts";
import { directives, optionWords } from "./options.ts";
import type { Resources } from "./resources.ts";
import { shellSource } from "./shell-source.ts";
import type { Job, Submission } from "./submission.ts";

/** Succeeds where the in-job monitor can run. */
export const HAS_NODE = `has_node() { [[ $(node --version 2>/dev/null) =~ ^v([0-9]+) ]] && ((BASH_REMATCH[1] >= 20)); }`;

/** The sbatch script: what is particular to this job, then the functions of `shell/job.sh`, then the calls. */
export function jobScript(job: Job, submission: Submission, cluster: Cluster): string {
  const { resources, launches } = job;
  const environment = Object.entries(cluster.env ?? {}).map(
    ([name, value]) => `export ${name}=${shellQuote(`${value}`)}`,
  );
  const links = Object.entries(jobLinks(launches[0].run, cluster)).map(
    ([name, to]) => `make_link ${shellQuote(name)} ${shellPath(to)} || return`,
  );
  const sections = [
    ["#!/bin/bash", ...directives(job.options)],
    [
      `recipe_dir=${shellPath(cluster.dir.replace(/(?<=[^~])\/+$/, ""))}`,
      ...chooseRun(job),
      `export RECIPE_PROJECT_DIR=$RECIPE_RUN_DIR/work/${plainName(job.codeHash.slice(0, 12))}`,
      `export RECIPE_PACKAGE_DIR=$recipe_dir/${packagePath()}`,
      `export RECIPE_CLUSTER_VARS=${shellQuote(JSON.stringify(cluster.vars))}`,
      `export RECIPE_NOW=${launches[0].run.record.created}`,
      `export RECIPE_MODE=${resources.mode} RECIPE_NODES=${resources.nodes} RECIPE_RANKS_PER_NODE=${resources.ranksPerNode}`,
      `export RECIPE_SIGNAL=${resources.signal} RECIPE_IGNORED_SIGNAL=${resources.signalIsDefault ? resources.signal : ""}`,
      `recipe_code=$recipe_dir/${codePath(job.codeHash)}`,
      `recipe_submission=${submission.name}`,
      `recipe_after=(${submission.after.map(shellPath).join(" ")})`,
      `recipe_max_requeues=${resources.maxRequeues} recipe_max_restarts=${resources.maxRestarts}`,
    ],
    shellFunction("start_workers", startWorkers(resources, cluster)),
    [...shellFunction("set_environment", environment), ...shellFunction("make_links", links), HAS_NODE],
    [shellSource("job")],
    ["begin_job", ...setupLines(cluster, 'cannot_start "a setup line failed"'), "run_attempts"],
  ];
  return `${sections.map((lines) => lines.join("\n")).join("\n\n")}\n`;
}

function chooseRun({ launches, resources }: Job): string[] {
  const paths = launches.map(({ run }) => runPath(run.record));
  if (paths.length === 1) return [`export RECIPE_RUN_DIR=$recipe_dir/${paths[0]}`];
  return [
    "recipe_runs=(",
    ...paths.map((path) => `  ${path}`),
    ")",
    "export RECIPE_RUN_DIR=$recipe_dir/${recipe_runs[SLURM_ARRAY_TASK_ID]}",
    ...(resources.sbatch.output ? [] : ['exec >>"$RECIPE_RUN_DIR/slurm.log" 2>&1']),
  ];
}

function startWorkers({ srun, container, python }: Resources, cluster: Cluster): string[] {
  const mounts = container ? mountsOf(container, cluster) : [];
  const pyxis = container?.runtime === "pyxis" && [
    `--container-image=${shellPath(container.image).replace(/^~/, '"$HOME"')}`,
    `--container-mounts=${mounts.join()}`,
    '--container-workdir="$RECIPE_PROJECT_DIR"',
  ];
  const apptainer = container?.runtime === "apptainer" && [
    `apptainer exec \${CUDA_VISIBLE_DEVICES:+--nv} --pwd "$RECIPE_PROJECT_DIR"`,
    ...mounts.map((mount) => `--bind ${mount}`),
    shellPath(container.image),
  ];
  const lines = [
    ["start srun", ...optionWords(srun)],
    pyxis,
    [`bash -c "$(declare -f run_task start finish set_environment)"'; run_task "$@"' task`],
    apptainer,
    [shellPath(python), '-u "$RECIPE_PACKAGE_DIR/worker/recipe_worker/__main__.py"'],
  ];
  return [lines.flatMap((words) => (words ? [words.join(" ")] : [])).join(" \\\n    ")];
}

/** Shell words of the form SOURCE:TARGET: the cluster's `dir`, what its links point to, and the user's own. */
function mountsOf(container: NonNullable<Resources["container"]>, cluster: Cluster): string[] {
  const ours = [cluster.dir, ...Object.values(cluster.links)];
  const unfit = ours.find((path) => /[,:]/.test(path));
  if (unfit) throw new UsageError(`${unfit} cannot be mounted in a container, because it holds a comma or a colon.`);
  const word = (path: string): string => shellPath(path).replace(/^~/, '"$HOME"');
  const mounts = [...new Set([...ours, ...(container.mounts ?? [])])];
  return mounts.map((mount) => (mount.includes(":") ? word(mount) : `${word(mount)}:${word(mount)}`));
}

function shellFunction(name: string, body: readonly string[]): string[] {
  return body.length === 0 ? [`${name}() { :; }`] : [`${name}() {`, ...body.map((line) => `  ${line}`), "}"];
}
