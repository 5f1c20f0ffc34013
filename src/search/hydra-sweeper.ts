// What a tree's `hydra.sweeper` says to hydra-optuna-sweeper, as the settings of our own search.
import * as z from "zod";
import type { SearchSpec } from "../../schemas/search.ts";
import { UsageError } from "../base/errors.ts";
import { offer } from "../base/suggest.ts";
import { OPTUNA_DEFAULTS } from "../compile/hydra-node.ts";
import { optunaSweeperOf, withSweeperParams } from "../compile/hydra-sweep.ts";
import { toWritten } from "../config/override/written.ts";
import { type Value, withoutFloats } from "../config/values.ts";
import type { Recipe } from "../recipe/types.ts";
import { describeFault } from "../runs/store/records.ts";

export interface TreeSearch extends Pick<SearchSpec, "sampler" | "study_name" | "trials"> {
  /** The tree's space, and then the given overrides. */
  overrides: readonly string[];
  mode: "min" | "max";
  seed: number | undefined;
  jobs: number;
  notices: string[];
}

const SAMPLERS: Record<string, string> = {
  tpe: "TPESampler",
  random: "RandomSampler",
  grid: "GridSampler",
  cmaes: "CmaEsSampler",
  nsgaii: "NSGAIISampler",
  gp: "GPSampler",
  qmc: "QMCSampler",
};

const direction = z.enum(["minimize", "maximize"]);
const legacyDimensionSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("categorical"), choices: z.array(z.json()).min(1) }),
  z.object({
    type: z.enum(["int", "float"]),
    low: z.number(),
    high: z.number(),
    log: z.boolean().nullish(),
    step: z.number().nullish(),
  }),
]);

const settingsSchema = z.object({
  direction: z.union([direction, z.tuple([direction])], {
    error: "write minimize or maximize. A search has only one objective",
  }),
  n_trials: z.int().positive(),
  n_jobs: z.int().positive(),
  search_space: z.record(z.string(), legacyDimensionSchema).nullable(),
  custom_search_space: z.null({ error: "a space that Python code defines is not supported. Write it under params" }),
  storage: z.unknown(),
  study_name: z.string().nullable(),
  max_failure_rate: z.number().nullable(),
  sampler: z.looseObject({
    _target_: z
      .string()
      .regex(/^optuna\.samplers\.\w+$/, "name a class of optuna.samplers")
      .optional(),
    seed: z.int().nonnegative().nullish(),
  }),
});

/** Undefined unless the tree, with these overrides, chooses Hydra's Optuna sweeper. */
export function treeSearchOf(recipe: Recipe, overrides: readonly string[]): TreeSearch | undefined {
  const sweeper = optunaSweeperOf(recipe, overrides);
  if (!sweeper) return undefined;
  const refuse = (problem: string): UsageError => new UsageError(`${sweeper.from}: hydra.sweeper.${problem}`);
  const known = Object.keys(OPTUNA_DEFAULTS);
  const unknown = Object.keys(sweeper.settings).find((key) => key !== "_target_" && !known.includes(key));
  if (unknown) throw refuse(`${unknown} is not a setting of the Optuna sweeper. ${offer(unknown, known)}`);
  const { data: settings, error } = settingsSchema.safeParse(withoutFloats(sweeper.settings));
  if (!settings) throw refuse(`${describeFault(error)}.`);

  const { _target_: target, _partial_, seed, ...options } = settings.sampler;
  const name = target?.split(".").at(-1) ?? SAMPLERS[sweeper.sampler];
  if (!name) throw refuse(`sampler cannot be ${sweeper.sampler}. ${offer(sweeper.sampler, Object.keys(SAMPLERS))}`);
  const legacy = Object.entries(settings.search_space ?? {}).map(([key, given]) => [key, inGrammar(given)]);
  return {
    overrides: withSweeperParams(recipe, overrides, sweeper.settings.params ?? Object.fromEntries(legacy)),
    mode: String(settings.direction) === "maximize" ? "max" : "min",
    seed: seed ?? undefined,
    sampler: { name, options: Object.fromEntries(Object.entries(options).filter(([, value]) => value !== null)) },
    study_name: settings.study_name ?? undefined,
    trials: settings.n_trials,
    jobs: settings.n_jobs,
    notices: [
      ...(settings.storage ? ["hydra.sweeper.storage is not used, since the study lives in the search's folder."] : []),
      ...(settings.max_failure_rate === null
        ? []
        : ["hydra.sweeper.max_failure_rate is not used, since a search ends only on many failures in a row."]),
    ],
  };
}

/** One entry of `search_space`, which is how trees wrote a space before Hydra 1.2. */
function inGrammar(given: z.infer<typeof legacyDimensionSchema>): string {
  if (given.type === "categorical") {
    return `choice(${given.choices.map((choice) => toWritten(choice as Value).source)})`;
  }
  const { type, low, high, log, step } = given;
  if (step && !log) return `range(${low},${high},${type === "float" ? `float(${step})` : step})`;
  const interval = `${type}(interval(${low},${high}))`;
  return log ? `tag(log,${interval})` : interval;
}
