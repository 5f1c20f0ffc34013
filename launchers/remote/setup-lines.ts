import type { Cluster } from "../../schemas/cluster.ts";
import { shellPath } from "../../src/base/shell.ts";

/** Exists in the cluster's `dir` once a submission has seen that `setup` decides which Slurm its commands talk to. */
const NEEDS_SETUP = '"$recipe_dir/slurm-needs-setup"';

/** Makes bash split words and match file names as it does by default. */
export const PLAIN_WORDS = "set +f; IFS=$' \\t\\n'";

/** Resets the user's shell options and functions that would change what our commands do. */
export const PLAIN_SHELL = `set +aeuxC; ${PLAIN_WORDS}; shopt -u failglob; unset -f cd cp grep ls mv rm sacct squeue; cd`;

export const quietly = (lines: readonly string[]): string => `{ :\n${lines.join("\n")}\n} </dev/null &>/dev/null`;

/** Runs `setup` only where Slurm's commands need it, since it can take seconds and a job is asked about often. */
export function setupIfSlurmNeedsIt({ setup }: Cluster): string {
  return `if [[ -e ${NEEDS_SETUP} ]] || ! command -v sbatch >/dev/null; then ${quietly(setup)}; fi`;
}

/** Runs `setup` only if Node needs it, as when its libraries come from a module. */
export function setupIfNodeNeedsIt({ setup }: Cluster, node: string): string {
  return `NODE_OPTIONS='' ${shellPath(node)} --version &>/dev/null || { ${quietly(setup)}; ${PLAIN_SHELL}; }`;
}

/**
 * Runs `setup` before sbatch, which may take a partition, an account or a cluster from it. sbatch hands its environment
 * to the job, where `setup` runs again. So each variable that changes here leaves its old value for `undoSetup`.
 */
export function setupBeforeSbatch({ setup }: Cluster): string[] {
  if (setup.length === 0) return [];
  return [
    'which_slurm() { command -v sbatch squeue; echo "$SLURM_CONF $SLURM_CONF_SERVER $SLURM_JWT"; }',
    "recipe_slurm=$(which_slurm); declare -A recipe_before=()",
    'for recipe_name in $(compgen -e); do recipe_before[$recipe_name]="=${!recipe_name}"; done',
    quietly(setup),
    PLAIN_SHELL,
    `[[ $(which_slurm) == "$recipe_slurm" ]] || : >${NEEDS_SETUP}`,
    'for recipe_name in $(compgen -e) "${!recipe_before[@]}"; do',
    // These are left alone: the job's Slurm commands need `SLURM_*`, and Slurm or bash sets the others again.
    "  [[ ! $recipe_name =~ ^(SLURM_.*|CUDA_VISIBLE_DEVICES|(OLD)?PWD|_)$ ]] || continue",
    '  [[ ${recipe_before[$recipe_name]} == "${!recipe_name+=}${!recipe_name}" ]] ||',
    '    export "RECIPE_BEFORE_SETUP_$recipe_name=${recipe_before[$recipe_name]}"',
    "done",
  ];
}

/** For the job's script. `module load` and `conda activate` would skip work that their variables say is done. */
export function undoSetup({ setup }: Cluster): string[] {
  if (setup.length === 0) return [];
  return [
    "# The setup lines ran before sbatch too. This puts back the variables that they changed there.",
    'for recipe_name in "${!RECIPE_BEFORE_SETUP_@}"; do',
    '  unset "${recipe_name#*_SETUP_}"',
    '  [[ ! ${!recipe_name} ]] || export "${recipe_name#*_SETUP_}${!recipe_name}"',
    '  unset "$recipe_name"',
    "done",
  ];
}
