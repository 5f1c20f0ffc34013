import { join, relative, resolve } from "node:path";
import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import { stringifyJson } from "../../config/json.ts";
import * as library from "../../index.ts";
import { isPlanFile } from "../../plan/plan-file.ts";
import { findProject } from "../../project/project.ts";
import { primaryChoiceOf, recipeNamed } from "../args/named-recipe.ts";
import { overridesOf, withRecipeArguments } from "../args/recipe-arguments.ts";
import { print, style } from "../views/terminal.ts";

interface Options {
  to: string;
  force?: boolean;
  allowMissing?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  withRecipeArguments(command)
    .requiredOption("--to <file>", "the .ts file to write, or a name, which stands for recipes/NAME.ts")
    .option("--force", "replace the file if it exists")
    .option("--json", "print the file's path, its text and the plan's hash as JSON")
    .action(async (name: string) => {
      const { to, force, allowMissing, json } = command.opts<Options>();
      if (isPlanFile(name))
        throw new UsageError(
          `${name} is a stored plan, which cannot be turned into a recipe. Name its recipe and its overrides instead.`,
        );
      const destination = destinationOf(to);
      const [recipe, { eject }] = await Promise.all([
        recipeNamed(name, primaryChoiceOf(command)),
        import("../../codegen/eject/eject.ts"),
      ]);
      const options = { to: destination, library, force, allowMissing };
      const { text, hash } = await eject(recipe, overridesOf(command), options);
      const file = relative(".", destination);
      if (json) return print(stringifyJson({ file, hash, text }, 2));
      print(`${text}\nWrote ${style.cyan(file)}. Its plan has the same hash, ${hash.slice(0, 12)}.`);
    });
}

function destinationOf(to: string): string {
  if (to.endsWith(".ts")) return resolve(to);
  if (/^[^./]+$/.test(to)) return join(findProject().dir, "recipes", `${to}.ts`);
  throw new UsageError(`--to takes a .ts file or a recipe's name, not ${to || "empty text"}.`);
}
