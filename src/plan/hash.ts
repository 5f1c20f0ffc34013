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

function hashOf(value: unknown): string {
  return createHash("sha256").update(canonicalJson(value)).digest("hex");
}
