import type { Command } from "commander";
import { stringifyJson } from "../../config/json.ts";
import * as library from "../../index.ts";
import { jsonSchemaOf } from "../../plan/json-schema.ts";
import { loadRecipe } from "../../plan/load.ts";
import { overridesOf, withOverrides } from "../recipe-arguments.ts";
import { print } from "../terminal.ts";

export function define(command: Command): void {
  withOverrides(command.argument("<recipe>", "a recipe's name, or the path of a .ts or .yaml file"))
    .option("--json", "print JSON, as it does anyway")
    .action(async (name: string) => {
      print(stringifyJson(jsonSchemaOf(await loadRecipe(name, { library }), overridesOf(command)), 2));
    });
}
