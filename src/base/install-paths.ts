import { createRequire } from "node:module";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** The address of dist/cli.cjs, where this code runs as the command. */
declare const bundleUrl: string | undefined;

// Resolving the package by name would take a thirtieth of the time of `recipe plan`.
let installedAt = typeof bundleUrl === "string" ? dirname(dirname(fileURLToPath(bundleUrl))) : undefined;

/** The root of the installed `recipe-run` package: `${package:dir}`. */
export function packageDir(): string {
  installedAt ??= dirname(createRequire(import.meta.url).resolve("recipe-run/package.json"));
  return installedAt;
}

export function cacheDir(): string {
  return resolve(process.env.RECIPE_CACHE || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "recipe"));
}
