import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";

export interface Project {
  dir: string;
  /** False for a plain folder, which has neither a `recipe.yaml` nor a git root above it. */
  hasProjectRoot: boolean;
}

/** The nearest folder with `recipe.yaml`, else the git root, else `from` itself. */
export function findProject(from: string = process.cwd()): Project {
  const dir = findAbove(resolve(from), "recipe.yaml") ?? findAbove(resolve(from), ".git");
  return { dir: dir ?? resolve(from), hasProjectRoot: dir !== undefined };
}

function findAbove(dir: string, name: string): string | undefined {
  if (existsSync(join(dir, name))) return dir;
  return dirname(dir) === dir ? undefined : findAbove(dirname(dir), name);
}
