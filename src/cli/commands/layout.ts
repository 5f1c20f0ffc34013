import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Command, InvalidArgumentError } from "commander";
import * as z from "zod";
import { ranksPerNode, worldSize } from "../../../schemas/launcher.ts";
import { type ParallelConfig, parallelSchema, type TrainingConfig, trainingSchema } from "../../../schemas/training.ts";
import { UsageError } from "../../base/errors.ts";
import { compile } from "../../compile/compile.ts";
import * as library from "../../index.ts";
import { isPlanFile, readPlan } from "../../plan/plan-file.ts";
import { loadRecipe } from "../../recipe/load/load.ts";
import { definitionOf, recipeFrom } from "../../recipe/recipe.ts";
import type { Recipe } from "../../recipe/types.ts";
import { tensorGroupWarning } from "../../training/derive.ts";
import { degreesOf, rankGroups } from "../../training/ranks.ts";
import { worldRules } from "../../training/rules/world.ts";
import { layoutsWithin } from "../../training/suggest.ts";
import { trainingOf } from "../../training/training-plan.ts";
import { overridesOf, withOverrides } from "../args/recipe-arguments.ts";
import { drawRanks, suggestionTable } from "../views/layout-view.ts";
import { dialog, errorStyle, print } from "../views/terminal.ts";

const USUAL_RANKS_PER_NODE = 8;
const MOST_RANKS = 2 ** 20;

interface Flags {
  worldSize?: number;
  suggest?: boolean;
  gpuMemory?: number;
  json?: boolean;
}

export function define(command: Command): void {
  withOverrides(command, "a recipe, if you give one, and then overrides such as parallel.tp=2")
    .usage("[options] [recipe] [overrides...]")
    .option(
      "--world-size <ranks>",
      "the number of ranks, instead of the number that the recipe's launcher section gives",
      parseRanks,
    )
    .option("--suggest", "list the layouts that are valid for the recipe, each with its estimated memory")
    .option(
      "--gpu-memory <GiB>",
      "like --suggest, and mark the layouts that fit on a GPU with this much memory",
      parseGib,
    )
    .option("--json", "print the result as JSON")
    .action(async () => {
      const flags = command.opts<Flags>();
      const words = overridesOf(command);
      const name = words.find((word) => word === command.args[0] && (existsSync(word) || !/^~[^/]|=/.test(word)));
      const overrides = words.filter((word) => word !== name);
      const suggest = flags.suggest || flags.gpuMemory !== undefined;
      if (suggest && name === undefined) {
        throw new UsageError(
          "--suggest needs a recipe, because the valid layouts depend on the model. For example: recipe layout llama3_8b --suggest",
        );
      }
      const recipe = name === undefined ? layoutAlone() : await trainingRecipeAt(name);
      (suggest ? showSuggestions : showRanks)(recipe, overrides, flags);
    });
}

function showRanks(recipe: Recipe, overrides: string[], flags: Flags): void {
  const asked = compile(withoutRules(recipe), overrides).launcher;
  const plan = compile(recipe, [...overrides, ...worldOverrides(flags)]);
  const parallel = plan.config.parallel as ParallelConfig;
  const world = worldSize(plan.launcher);
  const nodeIsKnown = flags.worldSize === undefined || asked.nproc_per_node || asked.gpus_per_node;
  const guess = asked.nodes > 1 ? Math.ceil(world / asked.nodes) : USUAL_RANKS_PER_NODE;
  const perNode = nodeIsKnown ? ranksPerNode(asked) : guess;

  const groups = rankGroups(parallel, world);
  print(flags.json ? JSON.stringify({ groups }) : drawRanks(groups, degreesOf(parallel, world), perNode));
  const warning = tensorGroupWarning(parallel.tp, perNode, world);
  if (warning) dialog.notice(`${errorStyle.yellow("warning:")} ${warning}`);
}

function showSuggestions(recipe: Recipe, overrides: string[], flags: Flags): void {
  // The recipe's own layout may well be the one that does not fit this world size.
  const { config, launcher } = compile(withoutRules(recipe), [...overrides, ...worldOverrides(flags)]);
  const rules = definitionOf(recipe).given.rules ?? [];
  const { gpuMemory } = flags;
  const layouts = layoutsWithin({ config: config as TrainingConfig, launcher }, rules, gpuMemory).map((layout) => ({
    ...layout,
    fits: gpuMemory === undefined ? null : layout.memory_gib_per_rank <= gpuMemory,
  }));
  if (layouts.length === 0) {
    dialog.notice(`No layout of ${worldSize(launcher)} ranks is legal. The recipe's own layout has these problems:`);
    compile(recipe, [...overrides, ...worldOverrides(flags)]);
  }
  print(flags.json ? JSON.stringify({ world_size: worldSize(launcher), layouts }) : suggestionTable(layouts));
}

function layoutAlone(): Recipe {
  const schema = z.strictObject({ parallel: parallelSchema.prefault({}) });
  return library.defineRecipe({ task: library.command(["true"]), schema, rules: worldRules });
}

async function trainingRecipeAt(name: string): Promise<Recipe> {
  const refusal = new UsageError(
    `${name} is not made by trainingRecipe, so its layout is not known. Leave the recipe out, as in: ` +
      "recipe layout --world-size 8 parallel.tp=2",
  );
  if (isPlanFile(name) || existsSync(join(name, "plan.json"))) {
    const plan = readPlan(name);
    const config = trainingOf(plan);
    if (!config) throw refusal;
    const { model, data } = config;
    return library.trainingRecipe({
      ...config,
      model: library.smallLlama(model),
      data: library.trainData(data),
      launcher: plan.launcher,
    });
  }
  const recipe = await loadRecipe(name, { library });
  if (definitionOf(recipe).given.schema !== trainingSchema) throw refusal;
  return recipe;
}

function withoutRules(recipe: Recipe): Recipe {
  const definition = definitionOf(recipe);
  return recipeFrom({ ...definition, given: { ...definition.given, rules: [], derive: undefined } });
}

function worldOverrides({ worldSize }: Flags): string[] {
  if (worldSize === undefined) return [];
  return ["launcher.nodes=1", `launcher.nproc_per_node=${worldSize}`, `launcher.gpus_per_node=${worldSize}`];
}

function parseRanks(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MOST_RANKS) return Number(text);
  throw new InvalidArgumentError(`Write a whole number from 1 to ${MOST_RANKS}.`);
}

/** A card sold as 80 GB holds about 80 GiB, so all the spellings mean GiB. */
function parseGib(text: string): number {
  const gib = Number(text.replace(/ ?G(i?B)?$/i, ""));
  if (gib > 0) return gib;
  throw new InvalidArgumentError("Write a size in GiB, such as 80.");
}
