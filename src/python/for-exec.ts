import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { cacheDir } from "../base/install-paths.ts";

/** The Python that torchrun would have used, judged by files alone: starting one to ask would double a launch's time. */
export function pythonForExec(): string {
  const { PYTHON_EXEC, RECIPE_PYTHON, VIRTUAL_ENV, CONDA_PREFIX, PATH = "" } = process.env;
  const named = PYTHON_EXEC || RECIPE_PYTHON;
  if (named) return named;
  const withTorch = PATH.split(delimiter).find((dir) => existsSync(join(dir, "torchrun")));
  const managed = withTorch || VIRTUAL_ENV || CONDA_PREFIX ? undefined : join(cacheDir(), "python/bin");
  const dir = withTorch ?? managed;
  return dir && existsSync(join(dir, "python3")) ? join(dir, "python3") : "python3";
}
