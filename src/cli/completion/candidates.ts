import type { Command, Option } from "commander";
import { findProject } from "../../project/project.ts";
import { listRecipes } from "../../recipe/load/find.ts";
import { buildProgram } from "../program.ts";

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

const MOST_RUNS = 40;

/** What the first and the later operands may be, where a command tells them apart by their look. */
const MIXED_ARGUMENTS: Record<string, string[][]> = {
  diff: [
    ["recipe", "run"],
    ["recipe", "run", "override"],
  ],
  layout: [["recipe"], ["override"]],
};

/** What the last of these words, which follow `recipe`, may become. */
export async function candidatesFor(words: readonly string[]): Promise<Candidate[]> {
  const [name, current = ""] = [words.length > 1 ? words[0] : undefined, words.at(-1)];
  const program = await buildProgram((wanted) => wanted === name);
  const command = name === undefined ? program : program.commands.find((one) => one.name() === name);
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
  const context = { operands, startsWithRun: command.registeredArguments[0]?.name() === "run" };
  const forFlag = (option: Option, text: string) =>
    valuesOf(option.argChoices, /<(.*)>/.exec(option.flags)?.[1] ?? "", context, text, option.long);
  if (open) return forFlag(open, current);

  if (current.startsWith("-") && !flagsEnded) {
    const [, flag = "", text = ""] = /^(--[^=]+)=(.*)$/s.exec(current) ?? [];
    const option = flag && valueFlag(command, flag);
    if (option) return (await forFlag(option, text)).map((value) => ({ ...value, word: `${flag}=${value.word}` }));
    const options = command.createHelp().visibleOptions(command);
    return options.flatMap(({ long, description }) => (long ? [{ word: long, description }] : []));
  }
  if (!command.parent) return command.commands.map((one) => ({ word: one.name(), description: one.description() }));

  const { registeredArguments } = command;
  const argument = registeredArguments[operands.length] ?? registeredArguments.find(({ variadic }) => variadic);
  if (!argument) return [];
  const kinds = MIXED_ARGUMENTS[command.name()]?.[Math.min(operands.length, 1)] ?? [argument.name()];
  const each = kinds.map((kind) => valuesOf(argument.argChoices, kind, context, current).catch(() => []));
  return (await Promise.all(each)).flat();
}

/** The values of an argument or a flag, known by the name that its help gives it. Anything else is left to the shell. */
async function valuesOf(
  choices: readonly string[] | undefined,
  placeholder: string,
  { operands: [first = "", ...rest], startsWithRun }: { operands: readonly string[]; startsWithRun: boolean },
  current: string,
  flag?: string,
): Promise<Candidate[]> {
  if (choices) return choices.map((word) => ({ word }));
  const kind = flag === "--recipe" ? "recipe" : flag === "--sweep" ? "run" : placeholder.replace(/s$/, "");
  switch (kind) {
    case "recipe":
      return listRecipes(findProject().dir).map(({ name }) => ({ word: name }));
    case "override":
    case "key": {
      const recipe = startsWithRun ? await recipeOfRun(first) : first;
      const overrides = rest.filter((word) => word.includes("="));
      return (await import("./keys.ts")).keyCandidates(recipe, overrides, current, kind === "override");
    }
    case "cluster":
    case "place":
      return Object.keys((await workspace()).settings.clusters).map((word) => ({ word }));
    case "run":
      return [{ word: "latest" }, ...(await recentRuns(current))];
    default:
      return [];
  }
}

const workspace = async () => (await import("../../project/settings.ts")).openWorkspace();

async function recipeOfRun(name: string): Promise<string> {
  const [run] = (await import("../../runs/store/find.ts")).findRuns(await workspace(), name).runs;
  return run?.record.source?.name ?? "";
}

async function recentRuns(prefix: string): Promise<Candidate[]> {
  const runs = (await import("../../runs/store/find.ts")).listRuns(await workspace(), () => {});
  const named = runs.flatMap(({ record: { id, sweep, recipe } }): [string, string][] => {
    const own: [string, string] = [id, [recipe, ...(sweep?.varied ?? [])].join(" ")];
    // A sweep's points would crowd out the other runs.
    return sweep && !prefix.startsWith(`${sweep.id}-`) ? [[sweep.id, `a sweep of ${recipe}`]] : [own];
  });
  const matching = [...new Map(named)].filter(([id]) => id.startsWith(prefix));
  return matching.slice(-MOST_RUNS).map(([word, description]) => ({ word, description }));
}
