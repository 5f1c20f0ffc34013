import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import type { Plan } from "../../../schemas/plan.ts";
import { UsageError } from "../../base/errors.ts";
import { compile, compileSweep } from "../../compile/compile.ts";
import { optunaSweeperOf, sweepsUnasked } from "../../compile/hydra-sweep.ts";
import { overrideWarnings } from "../../config/override/warnings.ts";
import type { CompiledPipeline } from "../../pipeline/compile.ts";
import { isPlanFile, readPlan } from "../../plan/plan-file.ts";
import { isPipeline } from "../../recipe/pipeline.ts";
import type { DefinedSearch } from "../../search/define.ts";
import { dialog } from "../views/terminal.ts";
import { collect } from "./collect.ts";
import { exportNamed, primaryChoiceOf, withPrimaryOptions } from "./named-recipe.ts";
import { searchFlagAmong } from "./search-options.ts";

/** Adds `<recipe> [overrides...]`, `-o` and `--allow-missing`. `between` adds arguments that precede the overrides. */
export function withRecipeArguments(command: Command, between?: (command: Command) => void): Command {
  command.argument(
    "<recipe>",
    "a recipe's name, or the path of a recipe, a Hydra program, a config file or a stored plan",
  );
  between?.(command);
  return withPrimaryOptions(withOverrides(command)).option(
    "--allow-missing",
    "accept missing values (???) and unknown resolvers, and keep them as they are written",
  );
}

/** Adds `[overrides...]` and `-o`. */
export function withOverrides(
  command: Command,
  help = "changes to the config, in Hydra's syntax: key=value, +key=value, ~key or group=option",
): Command {
  return command
    .argument("[overrides...]", help)
    .option("-o, --override <override>", "another way to give an override; may be repeated", collect);
}

export function withSweepOptions(command: Command): Command {
  return command
    .option(
      "-m, --multirun",
      "make a sweep from the overrides that have several values: a,b,c, range(), choice() or glob()",
    )
    .option(
      "--zip <keys>",
      "with -m, step through the values of these comma-separated keys together, instead of trying every combination; may be repeated",
      collect,
    );
}

/**
 * The bare overrides and those behind `-o`, in the order in which they were typed, since the last one wins.
 * Warns of those that look mistyped.
 */
export function overridesOf(command: Command): string[] {
  const position = command.registeredArguments.findIndex((argument) => argument.name() === "overrides");
  const bare = position < 0 ? [] : command.args.slice(position);
  const flagged = [...(command.opts<{ override?: string[] }>().override ?? [])];
  const ordered: string[] = [];
  // Commander keeps the two kinds apart, so their order is read from what the program passed on to this command.
  const typed = command.parent?.args ?? [];
  for (const [index, word] of typed.entries()) {
    const [next] = flagged;
    const isFlagged = /^(-m?o|--override)$/.test(typed[index - 1] ?? "")
      ? word === next
      : word.replace(/^(-m?o|--override=)/, "\0") === `\0${next}`;
    if (isFlagged) ordered.push(...flagged.splice(0, 1));
    else if (word === bare[0]) ordered.push(...bare.splice(0, 1));
  }
  const all = [...ordered, ...bare, ...flagged];
  for (const warning of all.flatMap(overrideWarnings)) dialog.notice(`warning: ${warning}`);
  return all;
}

/** The plans that the command line names. Under `-m`, `varied` holds each point's own overrides. */
export async function compileArguments(
  command: Command,
  { launches = false } = {},
): Promise<{ plans: Plan[]; varied?: string[][]; pipeline?: CompiledPipeline; search?: DefinedSearch }> {
  const [name = ""] = command.args;
  const overrides = overridesOf(command);
  const { multirun, zip, allowMissing } = command.opts<{
    multirun?: boolean;
    zip?: string[];
    allowMissing?: boolean;
  }>();
  const primary = primaryChoiceOf(command);
  const canSearch = command.options.some(({ long }) => long === "--trials");
  const searchFlag = canSearch ? searchFlagAmong(command.opts()) : undefined;
  if (isStoredPlan(name)) {
    if (overrides.length === 0 && !primary && !zip && !searchFlag) return { plans: [readPlan(name)] };
    throw new UsageError(
      `${name} is a stored plan, which cannot be changed, so it takes no overrides. Name its recipe instead.`,
    );
  }
  const recipe = await exportNamed(name, primary, { launches });
  const canSweep = command.options.some(({ long }) => long === "--multirun");
  const sweeps = multirun || (canSweep && !isPipeline(recipe) && sweepsUnasked(recipe, overrides));
  if (zip && !sweeps) throw new UsageError("--zip pairs the values of a sweep, so it needs -m.");
  if (searchFlag && isPipeline(recipe))
    throw new UsageError(
      `${searchFlag} works only with a single recipe, and ${name} is a pipeline. Leave the flag out.`,
    );
  if (searchFlag && !sweeps) throw new UsageError(`${searchFlag} applies to the points of a sweep, so it needs -m.`);
  const options = { allowMissing, environment: process.env };
  const sweeping = { ...options, zip: zip?.map((keys) => keys.split(",").map((key) => key.trim())) };
  if (isPipeline(recipe)) {
    const { compilePipeline } = await import("../../pipeline/compile.ts");
    const pipeline = compilePipeline(recipe, overrides, { ...sweeping, sweeps });
    return { plans: pipeline.stages.map(({ plan }) => plan), pipeline };
  }
  if (canSearch && sweeps && (searchFlag || optunaSweeperOf(recipe, overrides))) {
    const search = (await import("../../search/define.ts")).defineSearch(recipe, overrides, command.opts(), sweeping);
    if (search) return { plans: search.plans, varied: search.varied, search };
  }
  return sweeps ? compileSweep(recipe, overrides, sweeping) : { plans: [compile(recipe, overrides, options)] };
}

function isStoredPlan(name: string): boolean {
  return isPlanFile(name) || (name.includes("/") && existsSync(join(name, "plan.json")));
}
