import type { TrainingConfig } from "../../../schemas/training.ts";
import type { Rule, RuleInput, RuleProblem } from "../../recipe/types.ts";
import { either, nearestMultiples, needDivisor, needMultiple, problem, WORLD_KEYS } from "./advice.ts";
import { legalDegrees } from "./world.ts";

type Input = RuleInput<TrainingConfig>;

/** Whether the model and the batch can be divided as the layout asks. */
export const layoutRules: Rule<TrainingConfig>[] = [
  batchDivides,
  tensorsDivide,
  sequenceDivides,
  layersDivide,
  pipelineFills,
  expertsDivide,
  ({ config: { parallel, model } }) =>
    parallel.pp > 1 && model.tie_embeddings
      ? problem(
          "model.tie_embeddings",
          "a pipeline's first and last stages cannot share a table. Use false, or set parallel.pp=1.",
          "parallel.pp",
        )
      : [],
];

function batchDivides(input: Input): RuleProblem[] {
  const degrees = legalDegrees(input);
  if (!degrees) return [];
  const { global_batch_size, micro_batch_size } = input.config.data;
  const factors = { "data.micro_batch_size": micro_batch_size, "data-parallel ranks": degrees.dp };
  return needMultiple("data.global_batch_size", global_batch_size, factors, WORLD_KEYS);
}

function tensorsDivide({ config: { parallel, model } }: Input): RuleProblem[] {
  if (parallel.tp === 1) return [];
  return needDivisor("parallel.tp", parallel.tp, {
    "model.num_attention_heads": model.num_attention_heads,
    "model.num_query_groups": model.num_query_groups,
    "model.ffn_hidden_size": model.ffn_hidden_size,
  });
}

function sequenceDivides({ config: { parallel, data } }: Input): RuleProblem[] {
  const { cp, tp } = parallel;
  const split = parallel.sequence_parallel ? tp : 1;
  // Each context rank takes two chunks, an early and a late one, and an even tp already makes the count even.
  return needMultiple("data.seq_length", data.seq_length, {
    ...(cp > 1 && split % 2 === 1 && { "chunks a rank": 2 }),
    ...(cp > 1 && { "parallel.cp": cp }),
    ...(split > 1 && { "parallel.tp": split }),
  });
}

function layersDivide({ config: { parallel, model } }: Input): RuleProblem[] {
  const { pp, vpp } = parallel;
  if (pp === 1) return [];
  if (vpp === 1 || model.num_layers % pp !== 0) {
    return needDivisor("parallel.pp", pp, { "model.num_layers": model.num_layers });
  }
  const problems = needDivisor("parallel.vpp", vpp, { "layers on each pipeline rank": model.num_layers / pp });
  return problems.map((found) => ({ ...found, related: ["model.num_layers", "parallel.pp"] }));
}

function pipelineFills(input: Input): RuleProblem[] {
  const { pp, vpp } = input.config.parallel;
  const degrees = legalDegrees(input);
  if (pp === 1 || !degrees) return [];
  const { global_batch_size, micro_batch_size } = input.config.data;
  const microBatches = global_batch_size / (micro_batch_size * degrees.dp);
  if (!Number.isInteger(microBatches) || (vpp > 1 ? microBatches % pp === 0 : microBatches >= pp)) return [];
  const need = vpp > 1 ? `an interleaved pipeline needs a multiple of ${pp}` : `a pipeline needs at least ${pp}`;
  const legal = nearestMultiples(global_batch_size, micro_batch_size * degrees.dp * pp);
  return problem(
    "data.global_batch_size",
    `${need} (parallel.pp) micro batches a step, and this makes ${microBatches}. ` +
      `Use ${either(legal)}${micro_batch_size > 1 ? ", or a smaller data.micro_batch_size" : ""}.`,
    "data.micro_batch_size",
    "parallel.pp",
  );
}

function expertsDivide(input: Input): RuleProblem[] {
  const { parallel, model } = input.config;
  if (model.num_experts === 0) return [];
  const degrees = legalDegrees(input);
  return [
    ...needDivisor("parallel.ep", parallel.ep, {
      "model.num_experts": model.num_experts,
      ...(degrees && { "dp_shard x cp x tp": degrees.dp_shard * degrees.cp * degrees.tp }),
    }),
    ...needDivisor("parallel.etp", parallel.etp ?? 1, { "model.ffn_hidden_size": model.ffn_hidden_size }),
  ];
}
