import { type Command, InvalidArgumentError } from "commander";
import type { SearchChoices } from "../../search/define.ts";
import { wholeNumber } from "./whole-number.ts";

export function withSearchOptions(command: Command): Command {
  return command
    .option("--trials <n>", "search the swept keys with Optuna, in this many runs", wholeNumber(1))
    .option("--metric <name>", "compare a sweep's points by this: NAME for the lowest, NAME:max, or result", metric)
    .option("--prune", "stop the points that fall behind the others")
    .option("--seed <n>", "make a search choose the same points again", wholeNumber(0));
}

function metric(text: string): SearchChoices["metric"] {
  const [, name, mode] = /^(.+?)(?::(min|max))?$/s.exec(text) ?? [];
  if (name && !/^:|:((min|max)\w+)?$/i.test(name)) return { name, mode: mode as "min" | "max" | undefined };
  throw new InvalidArgumentError("Write a metric's name, with :max after it if its highest value is best.");
}

/** The first of these flags that was given. */
export function searchFlagAmong(options: SearchChoices): string | undefined {
  const given = (["trials", "prune", "metric", "seed"] as const).find((flag) => options[flag] !== undefined);
  return given && `--${given}`;
}
