import { ranksPerNode, worldSize } from "../../schemas/launcher.ts";
import type { Plan } from "../../schemas/plan.ts";
import { comparedTask } from "../plan/hash.ts";
import { exactConfig } from "../plan/plan-file.ts";

export const sections = ["config", "launcher", "task", "callbacks"] as const;
export type Section = (typeof sections)[number];

/** What is compared of a plan, and all that a golden plan holds but `meta`. Whole floats are `Float`s. */
export interface Side {
  config: Record<string, unknown>;
  launcher: unknown;
  task: unknown;
  /** Each one's options, by its name. */
  callbacks: unknown;
  derived: Record<string, unknown>;
  meta?: Plan["meta"];
}

/** Derived figures that move with our formulas, even when the run is the same. */
export const estimates = ["memory_gib_per_rank", "flops_per_token"];

export function sideOf(plan: Plan): Side {
  const { launcher, task, meta } = plan;
  const { notices: _notices, ...derived } = plan.derived;
  const gpus = launcher.nodes * (launcher.gpus_per_node ?? ranksPerNode(launcher));
  return {
    config: exactConfig(plan),
    launcher,
    task: comparedTask(task),
    callbacks: Object.fromEntries(plan.callbacks.map(({ name, options }) => [name, options])),
    derived: { world_size: worldSize(launcher), gpus, ...derived },
    meta,
  };
}
