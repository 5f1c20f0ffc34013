import { posix, relative } from "node:path";
import type { HydraSettings, Task } from "../../schemas/task.ts";
import type { HydraTree } from "../config/hydra/tree.ts";
import type { Problem } from "../config/problems.ts";
import { Late, toTemplate, toTemplates } from "../config/reference/late.ts";
import { nodeAt, writtenValue } from "../config/tree.ts";
import { Float, isRecord, mapLeaves, numberText, pythonText, withoutFloats } from "../config/values.ts";
import type { Definition } from "../recipe/recipe.ts";
import { type Composed, composerOf } from "./composer.ts";
import { refusedSettings } from "./hydra-checks.ts";
import { type HydraNode, hydraNodeOf, isMultirun, isPoint, SUBMITIT_DEFAULTS } from "./hydra-node.ts";
import { referencesOf } from "./hydra-references.ts";
import { adoptSubmitit } from "./hydra-submitit.ts";
import { Resolution } from "./resolution.ts";

/** The resolution of a recipe with `hydra_settings`, in which submitit's settings have become our launcher's. */
export function resolutionWithSettings(
  definition: Definition,
  composed: Composed,
  overrides: readonly string[],
  allowMissing: boolean,
): Resolution {
  const problems: Problem[] = [];
  const settings = hydraNodeOf(composed.hydra as NonNullable<Composed["hydra"]>, problems);
  let resolution = new Resolution(definition, composed, allowMissing, settings);
  if (SUBMITIT_DEFAULTS.has(settings.launcher?.name ?? "")) {
    const { launcher, node, problems: found } = adoptSubmitit(resolution, overrides, allowMissing);
    const adopted = { ...composed, draft: { ...composed.draft, launcher } };
    resolution = new Resolution(definition, adopted, allowMissing, { ...settings, node });
    problems.push(...found);
  }
  problems.push(...refusedSettings(resolution, resolution.settings as HydraNode, overrides));
  resolution.resolver.problems.push(...problems);
  return resolution;
}

/** A Hydra task with what the job needs to honour the `hydra` node. The resolution must have no problems. */
export function withSettings(task: Task | null, resolution: Resolution): Task | null {
  const { settings, hydra, definition } = resolution;
  if (!settings || !hydra || task?.kind !== "hydra") return task;
  const { job, ...node } = hydra.value as Record<string, unknown>;
  const { chdir, name, id, env_set, env_copy, config } = isRecord(job) ? job : ({} as Record<string, unknown>);
  const { params, max_batch_size } = isRecord(node.sweeper) ? node.sweeper : ({} as Record<string, unknown>);
  const { callbacks, job_logging, hydra_logging, verbose, searchpath, output_subdir } = node;
  const launcher = settings.launcher?.name ?? "";
  const supplied = [...(resolution.composed.hydra?.supplied ?? [])];
  const groups = supplied.filter(([group]) => /^hydra\/(\w+_logging|callbacks)$/.test(group));
  // An option of the tree's own takes the place of Hydra's default, and is already in the node.
  const own = ["hydra/job_logging", "hydra/hydra_logging"].filter((group) => task.choices[group]);
  const sweeps = isMultirun(node.mode) && !isPoint(settings);

  const honoured = withoutNulls({
    groups: Object.fromEntries([
      ...own.map((group) => [group, null]),
      ...groups.map(([group, { choice }]) => [group, choice]),
    ]),
    job: withoutNulls({ name, id, env_copy, config, env_set: env_set && mapLeaves(env_set, asText) }),
    ...{ callbacks, job_logging, hydra_logging, verbose, searchpath },
  });
  const planned = {
    ...(mapLeaves(honoured, forJob) as HydraSettings),
    ...(output_subdir !== undefined && { output_subdir: toTemplate(output_subdir) as string | null }),
    ...(settings.passedOn.length > 0 && { overrides: settings.passedOn }),
    ...(sweeps && {
      multirun: mapLeaves(params ?? searched(settings), (value) => toTemplate(asText(value))) as Record<string, string>,
    }),
    ...(typeof max_batch_size === "number" && { max_batch_size }),
    ...(SUBMITIT_DEFAULTS.has(launcher) && {
      launcher: { name: launcher, settings: withoutFloats(toTemplates(node.launcher)) as Record<string, unknown> },
    }),
  };
  const changesFolder = staysInProject(settings) ? false : chdir;
  const references = referencesOf(resolution);
  const tree = composerOf(definition).tree as HydraTree;
  const { project } = tree.options;
  return {
    ...task,
    ...(typeof changesFolder === "boolean" && { chdir: changesFolder }),
    hydra: planned,
    config_dir: relative(project, tree.files.folders[0] ?? project) || ".",
    ...(references.length > 0 && { references }),
  };
}

/** The space of Optuna's sweeper as it is written, so that a launch of the unswept plan is seen to pass over it. */
function searched({ sweeper, folders }: HydraNode): unknown {
  const params = sweeper?.name === "optuna" ? nodeAt(folders, ["sweeper", "params"]) : undefined;
  return (params && writtenValue(params)) ?? {};
}

/** A tree whose output folder is the project's own has a program that counts on working there. */
function staysInProject(settings: HydraNode): boolean {
  const dir = nodeAt(settings.folders, ["run", "dir"]);
  const text = dir && String(writtenValue(dir)).replace(/^\$\{hydra[.:]runtime\.cwd\}/, ".");
  return text !== undefined && !isPoint(settings) && /^\.\/?$/.test(posix.normalize(text));
}

function withoutNulls(record: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(record).filter(([, value]) => value !== undefined && value !== null));
}

/** As Hydra turns a value into text. */
export function asText(value: unknown): unknown {
  return value instanceof Late ? value : pythonText(value);
}

/** A task is plain JSON, in which `1.0` would become an integer. */
function forJob(leaf: unknown): unknown {
  return leaf instanceof Float ? `\${oc.decode:'${numberText(leaf)}'}` : toTemplate(leaf);
}
