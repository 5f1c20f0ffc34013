import { isRecipeError, UsageError } from "../base/errors.ts";
import { fromLiteral } from "../config/literal.ts";
import { merge } from "../config/merge.ts";
import { applyOverride } from "../config/override/apply.ts";
import type { Override } from "../config/override/parse.ts";
import { isSweep } from "../config/override/written.ts";
import type { Problem } from "../config/problems.ts";
import { DEFAULT, type Mapping, nodeAt, withEntry, writtenValue } from "../config/tree.ts";
import type { Composed } from "./composer.ts";

/** A plugin that the tree chooses, and where it does so. */
export interface Plugin {
  name: string;
  from: string;
}

/** A tree's `hydra` node under `hydra_settings`, with the overrides applied. */
export interface HydraNode {
  /** The settings that references can reach. */
  node: Mapping;
  /** What the tree says of `hydra.run` and `hydra.sweep`, whose place the run's folder takes. */
  folders: Mapping;
  launcher: Plugin | undefined;
  sweeper: Plugin | undefined;
  /** Overrides of configs that only Hydra or a plugin has. Hydra applies them in the job. */
  passedOn: string[];
}

const BOTH_EXECUTORS = {
  timeout_min: 60,
  nodes: 1,
  tasks_per_node: 1,
  cpus_per_task: null,
  gpus_per_node: null,
  mem_gb: null,
  name: "${hydra.job.name}",
  stderr_to_stdout: false,
  submitit_folder: "${hydra.sweep.dir}/.submitit/%j",
};
const UNSET_ON_SLURM = [
  ...["partition", "account", "qos", "constraint", "comment", "exclude", "gres", "setup"],
  ...["cpus_per_gpu", "gpus_per_task", "mem_per_gpu", "mem_per_cpu"],
];

/** The settings of hydra-submitit-launcher, with the values that it gives them. */
export const SUBMITIT_DEFAULTS = new Map<string, Record<string, unknown>>([
  ["submitit_local", BOTH_EXECUTORS],
  [
    "submitit_slurm",
    {
      ...BOTH_EXECUTORS,
      ...Object.fromEntries(UNSET_ON_SLURM.map((key) => [key, null])),
      signal_delay_s: 120,
      max_num_timeout: 0,
      array_parallelism: 256,
      additional_parameters: {},
    },
  ],
]);

const unset = (...keys: string[]): Record<string, null> => Object.fromEntries(keys.map((key) => [key, null]));

/** The settings of hydra-optuna-sweeper. Those of its samplers are left to Optuna, and are here to be overridden. */
export const OPTUNA_DEFAULTS = {
  direction: "minimize",
  n_trials: 20,
  n_jobs: 2,
  ...unset("params", "search_space", "custom_search_space", "storage", "study_name", "max_failure_rate"),
  sampler: unset("seed", "n_startup_trials", "n_ei_candidates", "multivariate", "sigma0", "population_size"),
};

const PLUGIN_CLASSES: [RegExp, string][] = [
  [/^hydra_plugins\.hydra_optuna_sweeper\..*OptunaSweeper$/, "optuna"],
  [/^hydra\..*\.Basic(Launcher|Sweeper)$/, "basic"],
  [/^hydra_plugins\.hydra_submitit_launcher\..*SlurmLauncher$/, "submitit_slurm"],
  [/^hydra_plugins\.hydra_submitit_launcher\..*LocalLauncher$/, "submitit_local"],
];

/** An override that cannot be applied is left out, and added to `problems`. */
export function hydraNodeOf(hydra: NonNullable<Composed["hydra"]>, problems: Problem[]): HydraNode {
  const launcher = pluginOf("launcher", hydra);
  const defaults = SUBMITIT_DEFAULTS.get(launcher?.name ?? "");
  let node = hydra.hydra;
  if (defaults) {
    const beneath = fromLiteral({ launcher: defaults }, () => DEFAULT);
    node = merge(beneath, node, {}) as Mapping;
  }
  if (pluginOf("sweeper", hydra)?.name === "optuna") {
    node = merge(
      fromLiteral({ sweeper: OPTUNA_DEFAULTS }, () => DEFAULT),
      node,
      {},
    ) as Mapping;
  }
  const passedOn: string[] = [];
  for (const override of hydra.overrides) {
    const [, section = ""] = override.path;
    const isSupplied = /_logging$/.test(section) || hydra.supplied.has(`hydra/${section}`);
    try {
      refuseIgnored(override, defaults !== undefined);
      const isHydras = isSupplied && !["launcher", "sweeper"].includes(section) && !isSweep(override.value);
      if (isHydras) passedOn.push(override.text);
      else node = applyOverride({ root: node, field: undefined, prefix: ["hydra"], neighbours: () => [] }, override);
    } catch (error) {
      if (!isRecipeError(error)) throw error;
      problems.push({ path: override.text, message: error.message });
    }
  }
  const sweeper = pluginOf("sweeper", { ...hydra, hydra: node });
  // Help is never shown, and a plugin that does not run reads none of its settings.
  const unread = ["run", "sweep", "help", "hydra_help"];
  if (launcher && !defaults) unread.push("launcher");
  if (sweeper && sweeper.name !== "basic") unread.push("sweeper");
  const read = unread.reduce((rest, key) => withEntry(rest, key, undefined), node);
  return { node: read, folders: node, launcher, sweeper, passedOn };
}

/**
 * The run's folder silently replaces the one that the tree sets. One that is typed as an override is refused instead.
 */
function refuseIgnored({ path: [, section, key] }: Override, hasSubmitit: boolean): void {
  if (section === "run" || section === "sweep") {
    throw new UsageError("the run's folder takes the place of Hydra's. To choose it, pass --run-dir DIR.");
  }
  if (section === "launcher" && key === "_target_") {
    throw new UsageError("choose a launcher by its name, as in hydra/launcher=submitit_slurm.");
  }
  if (section === "launcher" && !hasSubmitit) {
    throw new UsageError("only submitit's launchers have settings here. Add hydra/launcher=submitit_slurm.");
  }
}

function pluginOf(kind: "launcher" | "sweeper", hydra: NonNullable<Composed["hydra"]>): Plugin | undefined {
  const target = nodeAt(hydra.hydra, [kind, "_target_"]);
  if (target) {
    const text = String(writtenValue(target));
    return { name: PLUGIN_CLASSES.find(([pattern]) => pattern.test(text))?.[1] ?? text, from: target.from };
  }
  const supplied = hydra.supplied.get(`hydra/${kind}`);
  if (supplied) return { name: String(supplied.choice ?? "basic"), from: supplied.from };
  // Hydra lays a file that is named like a plugin over that plugin's defaults.
  const [file, content] = [hydra.choices[`hydra/${kind}`], hydra.hydra.entries.get(kind)];
  return file && content ? { name: String(file), from: content.from } : undefined;
}

/** Whether the plan is one point of a sweep, which numbers its points with `hydra.job.num`. */
export function isPoint({ node }: HydraNode): boolean {
  return nodeAt(node, ["job", "num"]) !== undefined;
}

export function isMultirun(mode: unknown): boolean {
  return mode === "MULTIRUN" || mode === "RunMode.MULTIRUN";
}
