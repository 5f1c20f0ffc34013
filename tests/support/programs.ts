import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** The path of the first of these programs on PATH. Without one the test is skipped, or fails if `CI` is set. */
export function requireProgram(skip, ...names) {
  const paths = names.flatMap((name) => process.env.PATH.split(delimiter).map((dir) => join(dir, name)));
  const found = paths.find((path) => existsSync(path));
  if (found) return found;
  const reason = `${names[0]} is not installed`;
  if (process.env.CI) throw new Error(reason);
  return skip(reason);
}
