import { readFileSync } from "node:fs";
import { join } from "node:path";
import { isRecipeError } from "../../src/base/errors.ts";
import * as library from "../../src/index.ts";
import { loadRecipe } from "../../src/recipe/load/load.ts";
import { folder, root } from "./cli.ts";

export const conformance = join(root, "tests/fixtures/conformance");

export function linesOf(file) {
  return readFileSync(join(conformance, file), "utf8").trim().split("\n");
}

export function load(dir, name) {
  return loadRecipe(name, { library, cwd: dir });
}

/** The recipe of a tree whose primary file is config.yaml, or of that one file. */
export function loadYaml(files) {
  return load(folder(typeof files === "string" ? { "config.yaml": files } : files), "config.yaml");
}

/** The message of the error that users would see. Any other outcome fails the test. */
export function refusal(step) {
  try {
    step();
  } catch (error) {
    if (isRecipeError(error) && error.exitCode === 2) return error.message;
    throw error;
  }
  throw new Error("it was not refused");
}
