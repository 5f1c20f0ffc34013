import { worldSize } from "../../../schemas/launcher.ts";
import type { ParallelConfig } from "../../../schemas/training.ts";
import type { Rule, RuleInput, RuleProblem } from "../../recipe/types.ts";
import { type Degrees, degreesOf } from "../ranks.ts";
import {
  divisorsOf,
  either,
  nearestMultiples,
  nearestOf,
  problem,
  productOf,
  showFactors,
  WORLD_KEYS,
} from "./advice.ts";

type Input = RuleInput<{ parallel: ParallelConfig }>;

/** Whether the ranks can be laid out at all. These need no model. */
export const worldRules: Rule<Input["config"]>[] = [denseGridFits, expertGridFits, gridsShareStages];

/** The layout's degrees, or nothing where `denseGridFits` has already said that there are none. */
export function legalDegrees(input: Input): Degrees | undefined {
  return denseGridFits(input).length === 0 ? degreesOf(input.config.parallel, worldSize(input.launcher)) : undefined;
}

function denseGridFits({ config: { parallel }, launcher }: Input): RuleProblem[] {
  const { dp_replicate, dp_shard, cp, tp, pp } = parallel;
  const world = worldSize(launcher);
  const degrees = { dp_replicate, cp, tp, pp };
  if (dp_shard === -1) return gridFits(degrees, world);
  const taken = productOf(degrees) * dp_shard;
  if (taken === world) return [];
  const rest = world / productOf(degrees);
  const advice = Number.isInteger(rest) ? `Use ${rest}, or -1 for the rest of the ranks, or launch` : "Launch";
  const factors = withoutOnes(degrees);
  const product = showFactors({ ...factors, "parallel.dp_shard": dp_shard });
  const message = `the layout takes ${product} ranks, and the world size is ${world}. ${advice} ${taken} ranks.`;
  return problem("parallel.dp_shard", message, ...Object.keys(factors), ...WORLD_KEYS);
}

function expertGridFits(input: Input): RuleProblem[] {
  if (!legalDegrees(input)) return [];
  const { etp, tp, pp, ep } = input.config.parallel;
  return gridFits(etp === null ? { pp, tp, ep } : { pp, etp, ep }, worldSize(input.launcher));
}

function gridsShareStages(input: Input): RuleProblem[] {
  const degrees = legalDegrees(input);
  if (!degrees || degrees.pp === 1 || input.config.parallel.order.endsWith("pp")) return [];
  if (degrees.expert_dp === degrees.dp || !Number.isInteger(degrees.expert_dp)) return [];
  return problem(
    "parallel.order",
    `this order needs the data-parallel size (${degrees.dp}) to equal the experts' (${degrees.expert_dp}), ` +
      "which holds when tp x cp equals etp x ep. Use tp-cp-ep-dp-pp.",
    ...["tp", "cp", "pp", "ep", "etp"].map((axis) => `parallel.${axis}`),
  );
}

/** Reports the problem on the last axis whose change alone could make the layout fit the ranks. */
function gridFits(degrees: Record<string, number>, world: number): RuleProblem[] {
  const taken = productOf(degrees);
  if (world % taken === 0) return [];
  const factors = withoutOnes(degrees);
  const axes = Object.entries(factors);
  const [path, size] = axes.findLast(([, degree]) => world % (taken / degree) === 0) ?? axes[0] ?? ["parallel", 1];
  const room = world / (taken / size);
  const legal = Number.isInteger(room) ? `Use ${either(nearestOf(size, divisorsOf(room)))}, or launch` : "Launch";
  return problem(
    path,
    `the world size of ${world} is not a multiple of ${showFactors(factors)}. ` +
      `${legal} ${either(nearestMultiples(world, taken))} ranks (launcher.nodes x launcher.nproc_per_node).`,
    ...Object.keys(factors).filter((key) => key !== path),
    ...WORLD_KEYS,
  );
}

function withoutOnes(degrees: Record<string, number>): Record<string, number> {
  const used = Object.entries(degrees).filter(([, degree]) => degree > 1);
  return Object.fromEntries(used.map(([axis, degree]) => [`parallel.${axis}`, degree]));
}
