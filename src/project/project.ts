import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";

let installedAt: string | undefined;

/** The root of the installed `recipe-run` package: `${package:dir}`. */
export function packageDir(): string {
  installedAt ??= dirname(createRequire(import.meta.url).resolve("recipe-run/package.json"));
  return installedAt;
}

export function cacheDir(): string {
  return resolve(process.env.RECIPE_CACHE || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "recipe"));
}

export interface Project {
  dir: string;
  /** False for a plain folder, which has neither a `recipe.yaml` nor a git root above it. */
  marked: boolean;
}

/** The nearest folder with `recipe.yaml`, else the git root, else `from` itself. */
export function findProject(from: string = process.cwd()): Project {
  const dir = findAbove(resolve(from), "recipe.yaml") ?? findAbove(resolve(from), ".git");
  return { dir: dir ?? resolve(from), marked: dir !== undefined };
}

function findAbove(dir: string, name: string): string | undefined {
  if (existsSync(join(dir, name))) return dir;
  return dirname(dir) === dir ? undefined : findAbove(dirname(dir), name);
}
