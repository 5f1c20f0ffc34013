import * as library from "recipe-run";
import { expect, test } from "vitest";
import { launcherSchema } from "../schemas/launcher.ts";
import { settingsSchema } from "../schemas/settings.ts";
import { trainingSchema } from "../schemas/training.ts";
import { buildProgram } from "../src/cli/program.ts";
import { libraryTypes } from "../src/codegen/type-options.ts";
import { listKeys } from "./promises/list-keys.ts";
import { listTypes } from "./promises/list-types.ts";

// Programs depend on all of this. A line may be added to these files, or come to accept more, and none may leave.

test("the exports are those on record", async () => {
  await expect(`${Object.keys(library).sort().join("\n")}\n`).toMatchFileSnapshot("fixtures/public/exports.txt");
});

test("the commands and their flags are those on record", async () => {
  const { commands } = await buildProgram(() => true);
  const lines = commands.flatMap((command) => [
    `${command.name()} ${command.usage()}`,
    ...command.options.map(({ flags }) => `  ${flags}`),
  ]);
  await expect(`${lines.join("\n")}\n`).toMatchFileSnapshot("fixtures/public/commands.txt");
});

test("the library's types are those on record", async () => {
  await expect(`${listTypes(libraryTypes()).join("\n")}\n`).toMatchFileSnapshot("fixtures/public/types.txt");
});

test("the config's keys, with their types and defaults, are those on record", async () => {
  const keys = listKeys(trainingSchema.extend({ launcher: launcherSchema }));
  await expect(`${keys.join("\n")}\n`).toMatchFileSnapshot("fixtures/public/keys.txt");
});

test("the settings of recipe.yaml, with their types and defaults, are those on record", async () => {
  await expect(`${listKeys(settingsSchema).join("\n")}\n`).toMatchFileSnapshot("fixtures/public/settings.txt");
});
