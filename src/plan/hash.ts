import { createHash } from "node:crypto";
import { ranksPerNode } from "../../schemas/launcher.ts";
import type { Plan } from "../../schemas/plan.ts";
import { canonicalJson } from "../config/json.ts";

/** Identifies what a run computes, whatever the order of keys. In `config`, whole floats must still be floats. */
export function planHash(
  config: unknown,
  { task, callbacks, launcher }: Pick<Plan, "task" | "callbacks" | "launcher">,
): string {
  const shape = { nodes: launcher.nodes, ranks_per_node: ranksPerNode(launcher) };
  return createHash("sha256").update(canonicalJson({ config, task, callbacks, shape })).digest("hex");
}
