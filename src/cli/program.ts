import { Command } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { catalog, exitCodes, loadCommand } from "./catalog.ts";
import { usageAdvice } from "./usage-advice.ts";

/** The command tree. Only the commands that `wanted` accepts get their flags, since loading one costs time. */
export async function buildProgram(wanted: (name: string) => boolean): Promise<Command> {
  const program = new Command("recipe")
    .description("Compile experiment configs, run them on this machine or on a cluster, and check the results.")
    .version(manifest.version)
    .enablePositionalOptions()
    .commandsGroup("Help:")
    .helpCommand("help [command]", "show a command's arguments and flags")
    .addHelpText("after", () => ["\nExit codes:", ...Object.entries(exitCodes).map(exitCodeLine)].join("\n"))
    .exitOverride();
  for (const [task, commands] of Object.entries(catalog)) {
    for (const [name, { summary, description, example }] of Object.entries(commands)) {
      const command = program
        .command(name)
        .helpGroup(`${task}:`)
        .description(description)
        .summary(`${summary}\n$ recipe ${example}`)
        .addHelpText("after", `\nExample:\n  $ recipe ${example}`);
      adviseOnErrors(command);
      if (wanted(name)) (await loadCommand(name)).define(command);
    }
  }
  adviseOnErrors(program);
  return program;
}

function adviseOnErrors(command: Command): void {
  command.configureOutput({ outputError: (error, write) => write(error + usageAdvice(error, command)) });
}

function exitCodeLine([code, meaning]: [string, string]): string {
  return `  ${code.padEnd(5)}${meaning}`;
}
