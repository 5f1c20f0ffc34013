import { type Command, InvalidArgumentError } from "commander";
import { parseDuration } from "../../../schemas/duration.ts";
import { type State, states } from "../../../schemas/run.ts";
import { offer } from "../../base/suggest.ts";

export function withRunFilters(command: Command): Command {
  return command
    .option("--state <states>", `only runs in these comma-separated states: ${states.join(", ")}`, parseStates)
    .option("--recipe <name>", "only runs of this recipe")
    .option("--on <place>", "only runs on this cluster, or with `local` those on this machine")
    .option("--sweep <id>", "only the runs of this sweep or search")
    .option("--since <age>", "only runs that were launched within this time, such as 12h", parseAge)
    .option("--older-than <age>", "only runs that were launched longer ago than this, such as 30d", parseAge);
}

function parseStates(text: string): State[] {
  return text.split(",").map((name) => {
    const state = states.find((known) => known === name);
    if (!state) throw new InvalidArgumentError(offer(name, states));
    return state;
  });
}

function parseAge(text: string): number {
  const seconds = parseDuration(text);
  if (seconds === undefined) throw new InvalidArgumentError("Write an age such as 90m, 12h or 30d.");
  return seconds;
}
