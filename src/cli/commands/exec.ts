import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import { type ExecFlags, withExecFlags } from "../exec/flags.ts";
import { execHere } from "../exec/here.ts";

// Nothing imported here may load zod or the compiler: this command's speed is its start-up time.
export function define(command: Command): void {
  withExecFlags(command)
    .argument("<script>", "a Python file, or with -m a module, or with --no-python any program")
    .argument("[args...]", "the script's own arguments, which are passed on unchanged")
    .action(async (script: string, args: string[], flags: ExecFlags) => {
      if (flags.module && !flags.python)
        throw new UsageError("-m runs a Python module, so it cannot have --no-python.");
      if (flags.standalone && flags.nnodes > 1) {
        throw new UsageError(`--standalone means one node, and --nnodes is ${flags.nnodes}. Leave one of them out.`);
      }
      const argv = [script, ...args];
      if (flags.on === undefined || flags.on === "local") return execHere(argv, flags);
      await (await import("../exec/on-cluster.ts")).execOn(argv, flags, command);
    });
}
