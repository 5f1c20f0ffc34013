import type { Command } from "commander";

/** The way out of one of Commander's errors, which name only what is wrong. It is empty if the error has its own. */
export function usageAdvice(error: string, command: Command): string {
  if (/Did you mean|is invalid\./.test(error)) return "";
  const help = ["recipe help", ...(command.parent ? [command.name()] : [])].join(" ");
  const lookUp = `\`${help}\` lists ${command.parent ? "its arguments and flags" : "the commands"}.\n`;
  // People who are used to argparse write a config key as a flag.
  const [, key, value = "VALUE"] = /unknown option '--([^=]+?)(?:=(.*))?'$/m.exec(error) ?? [];
  const takesOverrides = command.registeredArguments.some((argument) => argument.name() === "overrides");
  return key && takesOverrides
    ? `If ${key} is a key of the config, write ${key}=${value}, with no dashes.\n${lookUp}`
    : lookUp;
}
