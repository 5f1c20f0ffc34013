import { Argument, type Command, Option } from "commander";
import { candidatesFor } from "../completion/candidates.ts";
import { type Shell, scripts } from "../completion/scripts.ts";
import { escapeWord, splitWords } from "../completion/words.ts";
import { print } from "../views/terminal.ts";

export function define(command: Command): void {
  command
    .addArgument(new Argument("<shell>", "the shell to print a script for").choices(Object.keys(scripts)))
    // The scripts call back with these: the line up to the cursor, and the end of it that a candidate will replace.
    .addOption(new Option("--line <text>").hideHelp())
    .addOption(new Option("--tail <text>").hideHelp())
    .addHelpText(
      "after",
      '\nPut this line in ~/.bashrc, or in ~/.zshrc after compinit, with bash or zsh for SHELL:\n  eval "$(recipe completion SHELL)"',
    )
    .action((shell: Shell, { line, tail }: { line?: string; tail?: string }) =>
      line === undefined ? print(scripts[shell]) : complete(shell, line, tail),
    );
}

async function complete(shell: Shell, line: string, tail: string | undefined): Promise<void> {
  const { words, inQuotes } = splitWords(line);
  const kept = tail === undefined ? "" : (splitWords(line.slice(0, line.length - tail.length)).words.at(-1) ?? "");
  // A broken recipe has no candidates.
  const candidates = await candidatesFor(words.slice(1)).catch(() => []);
  for (const { word, description = "" } of candidates.filter(({ word }) => !/\p{Cc}/u.test(word))) {
    const rest = word.slice(kept.length);
    if (shell === "zsh") print(`${rest.replace(/[:\\]/g, "\\$&")}${description && `:${description.split("\n")[0]}`}`);
    else print(inQuotes ? rest : escapeWord(rest));
  }
}
