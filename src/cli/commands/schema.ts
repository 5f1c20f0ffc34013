import type { Command } from "commander";
import { jsonSchemaOf } from "../../compile/json-schema.ts";
import { stringifyJson } from "../../config/json.ts";
import { recipeNamed } from "../args/named-recipe.ts";
import { overridesOf, withOverrides } from "../args/recipe-arguments.ts";
import { print } from "../views/terminal.ts";

export function define(command: Command): void {
  withOverrides(command.argument("<recipe>", "a recipe's name, or the path of a .ts or .yaml file"))
    .option("--json", "print JSON, as it does anyway")
    .action(async (name: string) => {
      print(stringifyJson(jsonSchemaOf(await recipeNamed(name), overridesOf(command)), 2));
    });
}
