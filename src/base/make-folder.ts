import { existsSync, mkdirSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { codeOf, EnvironmentError } from "./errors.ts";

/**
 * Makes a folder and those above it, and gives the first that it made.
 * Node's own `recursive` loops for ever where a folder exists and yet takes no children, as /proc does.
 */
export function makeFolder(path: string, mode?: number): string | undefined {
  const dir = resolve(path);
  const above = existsSync(dirname(dir)) ? undefined : makeFolder(dirname(dir), mode);
  try {
    mkdirSync(dir, { mode });
    return above ?? dir;
  } catch (error) {
    if (codeOf(error) === "EEXIST" && statSync(dir).isDirectory()) return above;
    const causes: Record<string, string> = {
      EEXIST: "it is a file",
      ENOTDIR: `${dirname(dir)} is a file`,
      ENOENT: `${dirname(dir)} takes no new folders`,
    };
    const cause = causes[codeOf(error) ?? ""];
    throw cause ? new EnvironmentError(`cannot make the folder ${dir}: ${cause}`) : error;
  }
}
