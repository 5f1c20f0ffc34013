import { type Command, InvalidArgumentError } from "commander";
import type { SearchChoices } from "../../search/define.ts";
import { wholeNumber } from "./whole-number.ts";

export function withSearchOptions(command: Command): Command {
  return command
    .option(
      "--trials <n>",
      "with -m, make a search in which Optuna chooses the values of this many runs",
      wholeNumber(1),
    )
    .option(
      "--metric <name>",
      "with -m, rank the runs by this metric: NAME if lowest is best, or NAME:max; `result` is what the program returns",
      metric,
    )
    .option("--prune", "with -m, stop the runs whose metric falls behind the others")
    .option("--seed <n>", "the seed from which a search chooses its values", wholeNumber(0));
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
