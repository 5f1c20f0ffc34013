import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";

/** The flags of torchrun that we lack, each with what to do instead. */
const LACKING: Record<string, string> = {
  "--run-path": "Leave it out, and each worker runs the script in a Python of its own.",
  "--logs-specs": "Use --log-dir, --redirects and --tee.",
  "--event-log-handler": "Leave it out.",
  "--duplicate-stdout-filters": "Use --tee, and grep the log files.",
  "--duplicate-stderr-filters": "Use --tee, and grep the log files.",
  "--numa-binding": "Use --no-python with a wrapper that calls numactl.",
  "--virtual-local-rank": "Have the script choose its GPU by LOCAL_RANK.",
  "--exit-barrier-timeout": "Leave it out: a node waits for the others as long as they run.",
  "--print-completion": "See `recipe completion`.",
};
const SWITCHES = ["--standalone", "--module", "--no-python"];

export const petVariable = (flag: string): string => `PET${flag.slice(1).replaceAll("-", "_").toUpperCase()}`;

/** Has a command read its flags as torchrun does: with underscores, abbreviated, and switched on by `PET_NAME=1`. */
export function acceptTorchrunSpellings(command: Command): Command {
  const parse = command.parseOptions.bind(command);
  command.parseOptions = (words) => {
    const isSet = (flag: string): boolean => !/^(0|null)?$/.test(process.env[petVariable(flag)] ?? "");
    const lacking = Object.keys(LACKING).find(isSet);
    if (lacking) throw unsupported(lacking, ` (set by ${petVariable(lacking)})`);
    return parse([...SWITCHES.filter(isSet), ...respell(words, command)]);
  };
  return command;
}

/** Rewrites the flags, and leaves the script and its arguments alone. */
function respell(words: readonly string[], command: Command): string[] {
  const [word, ...rest] = words;
  if (word === undefined || word === "--") return [...words];
  // torchrun drops one `--`, which may come directly after the script as well as before it.
  if (!word.startsWith("-")) return rest[0] === "--" ? [word, ...rest.slice(1)] : [...words];
  const [, typed = word, attached] = /^([^=]+)=(.*)$/s.exec(word) ?? [];
  const isLong = typed.startsWith("--");
  const flag = isLong ? fullName(typed, command) : typed;
  const option = command.options.find(({ long, short }) => flag === long || flag === short);
  if (!option) return [isLong ? flag : word, ...respell(rest, command)];
  if (attached !== undefined) return [`${option.long}=${attached}`, ...respell(rest, command)];
  const value = option.required ? rest.splice(0, 1) : [];
  return [flag, ...value, ...respell(rest, command)];
}

function fullName(typed: string, command: Command): string {
  const name = typed.replaceAll("_", "-");
  const known = [...command.options.map(({ long }) => long as string), ...Object.keys(LACKING), "--help"];
  const matches = known.includes(name) ? [name] : known.filter((flag) => flag.startsWith(name));
  if (matches.length > 1) throw new UsageError(`${typed} could be any of ${matches.join(", ")}.`);
  const [flag = name] = matches;
  if (flag in LACKING) throw unsupported(flag);
  return flag;
}

function unsupported(flag: string, source = ""): UsageError {
  return new UsageError(`torchrun's ${flag}${source} is not supported. ${LACKING[flag]}`);
}
