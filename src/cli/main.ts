import { CommanderError } from "commander";
import { codeOf, isRecipeError, messageOf } from "../config/errors.ts";
import { buildProgram } from "./program.ts";
import { printError } from "./terminal.ts";

// A closed pipe (`recipe plan ... | head`) or terminal is no failure, and must not cut a run short.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error) => {
    if (codeOf(error) !== "EPIPE" && codeOf(error) !== "EIO") process.exitCode = 3;
  });
}

buildProgram((name) => name === process.argv[2])
  .then((program) => program.parseAsync())
  .catch((error) => {
    process.exitCode = report(error);
  });

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  if (isRecipeError(error)) {
    printError(error.message);
    return error.exitCode;
  }
  const fromSystem = error instanceof Error && "syscall" in error;
  printError(fromSystem || !(error instanceof Error) ? messageOf(error) : `a bug in recipe: ${error.stack}`);
  return 3;
}
