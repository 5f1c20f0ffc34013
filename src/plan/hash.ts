import { createHash } from "node:crypto";
import { ranksPerNode } from "../../schemas/launcher.ts";
import type { Plan } from "../../schemas/plan.ts";
import { canonicalJson, parseJson, stringifyJson } from "../config/json.ts";

/** Identifies what a run computes, whatever the order of keys. In `config`, whole floats must still be floats. */
export function planHash(
  config: unknown,
  { task, callbacks, launcher }: Pick<Plan, "task" | "callbacks" | "launcher">,
): string {
  const shape = { nodes: launcher.nodes, ranks_per_node: ranksPerNode(launcher) };
  // Like our own launcher's settings, submitit's say only where it runs.
  const computed = task?.kind === "hydra" && task.hydra ? { ...task, hydra: { ...task.hydra, launcher: null } } : task;
  return hashOf({ config, task: computed, callbacks, shape });
}

/** The hash of `derived` as it will be read back from a stored plan, where `1.0` becomes `1`. */
export function derivedHash(derived: Plan["derived"]): string {
  return hashOf(parseJson(stringifyJson(derived)));
}

/** What is compared of a task. A Hydra tree's folder, options and references are how its values came about, like an origin. */
export function comparedTask(task: Plan["task"]): unknown {
  if (task?.kind !== "hydra") return task;
  const { references: _references, config_dir: _folder, ...compared } = { ...task, choices: undefined };
  if (!task.hydra?.launcher) return compared;
  // The other settings of submitit are compared as our launcher's.
  const { name, settings } = task.hydra.launcher;
  return { ...compared, hydra: { ...task.hydra, launcher: { name, array_parallelism: settings.array_parallelism } } };
}

function hashOf(value: unknown): string {
  return createHash("sha256").update(canonicalJson(value)).digest("hex");
}
