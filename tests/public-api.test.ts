import * as library from "recipe-run";
import { expect, test } from "vitest";
import { buildProgram } from "../src/cli/program.ts";

// Programs depend on all of this. A line may be added to these files, and none may leave.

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
