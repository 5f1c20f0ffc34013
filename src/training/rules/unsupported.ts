import { ranksPerNode } from "../../../schemas/launcher.ts";
import { MODEL_TARGET, type TrainingConfig } from "../../../schemas/training.ts";
import { valueAt } from "../../config/paths.ts";
import { INSTANTIATION_KEYS } from "../../config/schema/field.ts";
import type { Rule, RuleInput, RuleProblem } from "../../recipe/types.ts";
import { problem } from "./advice.ts";

type Input = RuleInput<TrainingConfig>;

/** What is sound in principle, but beyond our worker. */
export const unsupportedRules: Rule<TrainingConfig>[] = [
  ({ launcher }) => {
    if (launcher.mode === "rank") return;
    return problem("launcher.mode", "the built-in trainer does not start workers of its own. Use rank.");
  },
  ({ config }) => {
    if (valueAt(config, ["model", "_target_"]) === MODEL_TARGET) return;
    const advice = "Make the model with smallLlama() or qwen2(), or run a model of your own with defineRecipe.";
    return problem("model._target_", `the built-in trainer trains only ${MODEL_TARGET}. ${advice}`);
  },
  ({ config }) => {
    if (valueAt(config, ["data", "_target_"]) !== undefined) return;
    return problem("data._target_", "nothing says what reads the data. Make it with trainData().");
  },
  ({ config }) =>
    ["model", "data"].flatMap((section) =>
      INSTANTIATION_KEYS.filter((key) => key !== "_target_" && valueAt(config, [section, key]) !== undefined).flatMap(
        (key) => problem(`${section}.${key}`, `the built-in trainer builds the ${section} itself. Leave this out.`),
      ),
    ),
  eachRankHasGpu,
  halfGradientsAreScaled,
];

function eachRankHasGpu({ config: { trainer }, launcher }: Input): RuleProblem[] {
  const [gpus, ranks] = [launcher.gpus_per_node, ranksPerNode(launcher)];
  if (gpus === undefined || gpus >= ranks) return [];
  if (trainer.device === "cpu" || (trainer.device === "auto" && gpus === 0)) return [];
  return problem(
    "launcher.gpus_per_node",
    `each rank needs a GPU of its own, and a node runs ${ranks}. Use ${ranks}, or ` +
      `${gpus > 0 ? "lower launcher.nproc_per_node" : "set trainer.device=cpu"}.`,
    "launcher.nproc_per_node",
    "trainer.device",
  );
}

/** Gradients travel back between stages in the activations' type, and only fp16 training scales them into its range. */
function halfGradientsAreScaled({ config: { parallel, trainer } }: Input): RuleProblem[] {
  if (parallel.pp === 1 || parallel.pipeline_dtype !== "fp16" || trainer.precision === "fp16") return [];
  return problem(
    "parallel.pipeline_dtype",
    "without a loss scale, the gradients sent between stages can round to zero. " +
      "Use bf16 or null, or set trainer.precision=fp16.",
    "trainer.precision",
  );
}
