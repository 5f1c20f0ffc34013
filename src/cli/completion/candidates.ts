import type { Command, Option } from "commander";
import { buildProgram } from "../program.ts";
import { valueCandidates } from "./values.ts";

export interface Candidate {
  word: string;
  description?: string | undefined;
}

/** What has been typed before the word at the cursor. */
interface Typed {
  operands: string[];
  /** The flag whose value comes next. */
  open?: Option | undefined;
  flagsEnded: boolean;
}

/** What the last of these words, which follow `recipe`, may become. */
export async function candidatesFor(words: readonly string[]): Promise<Candidate[]> {
  const [name, current = ""] = [words.length > 1 ? words[0] : undefined, words.at(-1)];
  const program = await buildProgram((wanted) => wanted === name);
  const command = name === undefined || name === "help" ? program : program.commands.find((one) => one.name() === name);
  const all = command ? await candidatesIn(command, readWords(command, words.slice(1, -1)), current) : [];
  return all.filter(({ word }) => word.startsWith(current));
}

function readWords(command: Command, words: readonly string[]): Typed {
  const typed: Typed = { operands: [], flagsEnded: false };
  for (const word of words) {
    const { open } = typed;
    typed.open = undefined;
    if (open) continue;
    if (typed.flagsEnded || !word.startsWith("-")) typed.operands.push(word);
    else typed.open = valueFlag(command, word);
    // All that follows the script of `exec` is the script's.
    typed.flagsEnded ||= word === "--" || (command.name() === "exec" && typed.operands.length > 0);
  }
  return typed;
}

function valueFlag(command: Command, flag: string): Option | undefined {
  return command.options.find(
    ({ long, short, required }) => required && (flag.replaceAll("_", "-") === long || flag === short),
  );
}

async function candidatesIn(command: Command, typed: Typed, current: string): Promise<Candidate[]> {
  const { operands, open, flagsEnded } = typed;
  if (open) return valueCandidates(open, { command, operands, current });

  if (current.startsWith("-") && !flagsEnded) {
    const [, flag = "", text = ""] = /^(--[^=]+)=(.*)$/s.exec(current) ?? [];
    const option = flag && valueFlag(command, flag);
    if (option) {
      const values = await valueCandidates(option, { command, operands, current: text });
      return values.map((value) => ({ ...value, word: `${flag}=${value.word}` }));
    }
    const options = command.createHelp().visibleOptions(command);
    return options.flatMap(({ long, description }) => (long ? [{ word: long, description }] : []));
  }
  if (!command.parent) {
    const commands = operands.length === 0 ? command.createHelp().visibleCommands(command) : [];
    return commands.map((one) => ({ word: one.name(), description: one.summary() || one.description() }));
  }

  const { registeredArguments } = command;
  const argument = registeredArguments[operands.length] ?? registeredArguments.find(({ variadic }) => variadic);
  return argument ? valueCandidates(argument, { command, operands, current }) : [];
}
