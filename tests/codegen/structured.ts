import { cpSync } from "node:fs";
import { join } from "node:path";
import { folder, root } from "../support/cli.ts";

/** A folder of programs that register their configs in Hydra's ConfigStore. It is marked as no project. */
export function structuredPrograms() {
  const dir = folder();
  cpSync(join(root, "tests/fixtures/structured"), dir, { recursive: true });
  return dir;
}

/** Lists of overrides, one to a line. Each % stands for a dollar sign, which JavaScript would read here. */
export const overrideLines = (text) =>
  text
    .replaceAll("%", "$")
    .split("\n")
    .map((line) => line.trim().split(" ").filter(Boolean));
