import { Command } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { catalog, loadCommand } from "./catalog.ts";

/** The command tree. Only the commands that `wanted` accepts get their flags, since loading one costs time. */
export async function buildProgram(wanted: (name: string) => boolean): Promise<Command> {
  const program = new Command("recipe")
    .description("Compile typed training recipes into sealed plans, run them, and judge the result.")
    .version(manifest.version)
    .enablePositionalOptions()
    .commandsGroup("Help:")
    .helpCommand("help [command]", "show a command's arguments and flags")
    .exitOverride();
  for (const [task, commands] of Object.entries(catalog)) {
    for (const [name, { summary, example }] of Object.entries(commands)) {
      const command = program
        .command(name)
        .helpGroup(`${task}:`)
        .description(summary)
        .summary(`${summary}\n$ recipe ${example}`)
        .addHelpText("after", `\nExample:\n  $ recipe ${example}`);
      if (wanted(name)) (await loadCommand(name)).define(command);
    }
  }
  return program;
}
