import { dirname } from "node:path";
import type { Command } from "commander";
import { recipeOf } from "../../compile/compile.ts";
import { firstCallbackCode } from "../../runs/judging/callback-code.ts";
import { type LaunchFlags, launchWithFlags, withLaunchOptions } from "../args/launching.ts";
import { compileArguments, withRecipeArguments, withSweepOptions } from "../args/recipe-arguments.ts";
import { openSession } from "../args/run-arguments.ts";
import { dialog } from "../views/terminal.ts";

export function define(command: Command): void {
  withLaunchOptions(withSweepOptions(withRecipeArguments(command))).action(async (name: string) => {
    const { plans, varied } = await compileArguments(command, { launches: true });
    const notices = plans.flatMap(({ derived }) => (derived.notices as string[] | undefined) ?? []);
    for (const notice of new Set(notices)) dialog.notice(`note: ${notice}`);
    const request = { plans, varied, callbackCode: plans.some(recipeOf) ? undefined : callbacksBeside(name) };
    await launchWithFlags(await openSession(), request, command.opts<LaunchFlags>());
  });
}

/** A stored plan has no recipe, but the run folder that it lies in keeps its callbacks. */
function callbacksBeside(name: string): Buffer | undefined {
  return firstCallbackCode(name.endsWith(".json") ? dirname(name) : name);
}
