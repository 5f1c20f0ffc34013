import type { TrainingConfig } from "../../../schemas/training.ts";
import { splitPath, valueAt } from "../../config/paths.ts";
import type { Rule, RuleInput, RuleProblem } from "../../recipe/types.ts";
import { groupFinder, isDecayed, parameterNames } from "../parameter-groups.ts";
import { problem } from "./advice.ts";

/** Each row has a key and its "off" value, and then the key that must be on for the first to have any effect. */
const dependents: [key: string, idle: unknown, leader: string, leaderIdle: unknown, wanted: string][] = [
  ["parallel.sequence_parallel", false, "parallel.tp", 1, "above 1"],
  ["parallel.loss_parallel", false, "parallel.tp", 1, "above 1"],
  ["parallel.vpp", 1, "parallel.pp", 1, "above 1"],
  ["parallel.pipeline_dtype", null, "parallel.pp", 1, "above 1"],
  ["parallel.ep", 1, "model.num_experts", 0, "above 0"],
  ["parallel.etp", null, "model.num_experts", 0, "above 0"],
  ["model.moe_router_topk", 0, "model.num_experts", 0, "above 0"],
  ["model.moe_aux_loss_coeff", 0, "model.num_experts", 0, "above 0"],
  ["optim.prefetch_layers", 1, "optim.offload", "none", "to per_layer"],
];

/** A setting that the worker would ignore is a mistake. */
export const ignoredRules: Rule<TrainingConfig>[] = [...dependents.map(dependentRule), decayTakesEffect];

function dependentRule([key, idle, leader, leaderIdle, wanted]: (typeof dependents)[number]): Rule<TrainingConfig> {
  const [path, leaderPath] = [splitPath(key), splitPath(leader)];
  return ({ config }) => {
    if ((valueAt(config, path) ?? idle) === idle || valueAt(config, leaderPath) !== leaderIdle) return;
    const message = `this has no effect while ${leader} is ${leaderIdle}. Use ${idle}, or set ${leader} ${wanted}.`;
    return problem(key, message, leader);
  };
}

function decayTakesEffect({ config: { model, optim } }: RuleInput<TrainingConfig>): RuleProblem[] {
  return optim.groups.flatMap((group, index) => {
    if (!group.wd_mult) return [];
    const groupOf = groupFinder(optim.groups);
    const members = parameterNames(model).filter((name) => groupOf(name) === group);
    if (members.length === 0 || members.some(isDecayed)) return [];
    const message = `this has no effect: ${group.pattern} takes only norms and biases, which never get weight decay. Leave it out.`;
    return problem(`optim.groups.${index}.wd_mult`, message);
  });
}
