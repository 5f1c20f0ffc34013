import { dirname } from "node:path";
import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import { recipeOf } from "../../compile/compile.ts";
import { firstCallbackCode } from "../../runs/judging/callback-code.ts";
import type { SearchChoices } from "../../search/define.ts";
import { collect } from "../args/collect.ts";
import { type LaunchFlags, launchWithFlags, withLaunchOptions } from "../args/launching.ts";
import { compileArguments, withRecipeArguments, withSweepOptions } from "../args/recipe-arguments.ts";
import { openSession } from "../args/run-arguments.ts";
import { withSearchOptions } from "../args/search-options.ts";
import { dialog } from "../views/terminal.ts";

export function define(command: Command): void {
  withLaunchOptions(withSearchOptions(withSweepOptions(withRecipeArguments(command))))
    .option(
      "--fresh <stage>",
      "run this stage of a pipeline even if an earlier run could be reused; may be repeated",
      collect,
    )
    .option("--reuse <stage=run>", "use an existing run for a stage of a pipeline; may be repeated", collect);
  command.action(async (name: string) => {
    const { plans, varied, pipeline, search } = await compileArguments(command, { launches: true });
    const notices = plans.flatMap(({ derived }) => (derived.notices as string[] | undefined) ?? []);
    for (const notice of new Set(notices)) dialog.notice(`note: ${notice}`);
    const { after } = command.opts<LaunchFlags>();
    if (after) await (await import("../args/run-search.ts")).checkSearchParents(await openSession(), after);
    if (pipeline)
      return (await import("../args/run-pipeline.ts")).runPipeline(await openSession(), pipeline, command.opts());
    if (command.opts().fresh || command.opts().reuse) {
      throw new UsageError(`--fresh and --reuse choose among a pipeline's stages, and ${name} is a single recipe.`);
    }
    if (search) return (await import("../args/run-search.ts")).runSearch(await openSession(), search, command.opts());
    const { metric } = command.opts<SearchChoices>();
    const rankBy = metric && { name: metric.name, mode: metric.mode ?? "min" };
    const request = { plans, varied, rankBy, callbackCode: plans.some(recipeOf) ? undefined : callbacksBeside(name) };
    await launchWithFlags(await openSession(), request, command.opts<LaunchFlags>());
  });
}

/** A stored plan has no recipe, but the run folder that it lies in keeps its callbacks. */
function callbacksBeside(name: string): Buffer | undefined {
  return firstCallbackCode(name.endsWith(".json") ? dirname(name) : name);
}
