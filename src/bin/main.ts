import { Console } from "node:console";
import { CommanderError } from "commander";
import { codeOf, isRecipeError, messageOf } from "../base/errors.ts";
import { keepingLogins } from "../base/logins.ts";
import { buildProgram } from "../cli/program.ts";
import { printError } from "../cli/views/terminal.ts";

const ELSEWHERE = "or put runs elsewhere, with --run-dir or runs_dir in recipe.yaml.";
const ADVICE: Record<string, string> = {
  ENOSPC: `Free some space (\`recipe clean\` can), ${ELSEWHERE}`,
  EDQUOT: `Free some of your quota (\`recipe clean\` can), ${ELSEWHERE}`,
  EROFS: `Make it writable, ${ELSEWHERE}`,
  EACCES: `Fix its permissions, ${ELSEWHERE}`,
};

// What a recipe or a callback prints must not spoil `--json`. Our own output does not go through the console.
globalThis.console = new Console(process.stderr);

// A closed pipe (`recipe plan ... | head`) or terminal is no failure, and must not cut a run short.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error) => {
    if (codeOf(error) !== "EPIPE" && codeOf(error) !== "EIO") process.exitCode = 3;
  });
}

const [first, second] = process.argv.slice(2);
buildProgram((name) => name === (first === "help" ? second : first))
  .then((program) => keepingLogins(() => program.parseAsync()))
  .catch((error) => {
    process.exitCode = report(error);
  });

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  if (isRecipeError(error)) {
    printError(error.message);
    return error.exitCode;
  }
  if (error instanceof Error && !("syscall" in error)) printError(`a bug in recipe: ${error.stack}`);
  else printError([messageOf(error), ADVICE[codeOf(error) ?? ""]].filter(Boolean).join(". "));
  return 3;
}
