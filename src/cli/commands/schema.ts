import type { Command } from "commander";
import { jsonSchemaOf } from "../../compile/json-schema.ts";
import { stringifyJson } from "../../config/json.ts";
import { primaryChoiceOf, recipeNamed, withPrimaryOptions } from "../args/named-recipe.ts";
import { overridesOf, withOverrides } from "../args/recipe-arguments.ts";
import { print } from "../views/terminal.ts";

export function define(command: Command): void {
  command.argument("<recipe>", "a recipe's name, or the path of a recipe, a Hydra program or a config file");
  withPrimaryOptions(withOverrides(command))
    .option("--json", "has no effect, since the output is always JSON")
    .action(async (name: string) => {
      print(stringifyJson(jsonSchemaOf(await recipeNamed(name, primaryChoiceOf(command)), overridesOf(command)), 2));
    });
}
