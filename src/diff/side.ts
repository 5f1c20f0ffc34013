import { ranksPerNode, worldSize } from "../../schemas/launcher.ts";
import type { Plan } from "../../schemas/plan.ts";
import type { Task } from "../../schemas/task.ts";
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
    task: task?.kind === "hydra" ? comparedOfHydra(task) : task,
    callbacks: Object.fromEntries(plan.callbacks.map(({ name, options }) => [name, options])),
    derived: { world_size: worldSize(launcher), gpus, ...derived },
    meta,
  };
}

/** A tree's folder, its options and its references are how its values came about, like an origin. */
function comparedOfHydra(task: Extract<Task, { kind: "hydra" }>): unknown {
  const { references: _references, config_dir: _folder, ...compared } = { ...task, choices: undefined };
  if (!task.hydra?.launcher) return compared;
  // The other settings of submitit are compared as our launcher's.
  const { name, settings } = task.hydra.launcher;
  return { ...compared, hydra: { ...task.hydra, launcher: { name, array_parallelism: settings.array_parallelism } } };
}
