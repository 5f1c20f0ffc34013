import { delimiter, join } from "node:path";
import { packageDir } from "../base/install-paths.ts";

/** One of `recipe_worker`'s programs. Under `python -m`, a project's `json.py` would hide Python's own from it. */
export function workerScript(name: string): string {
  return join(packageDir(), "worker/recipe_worker", name);
}

/** PYTHONPATH with `recipe_worker` on it. */
export function workerPythonPath(): string {
  return [join(packageDir(), "worker"), process.env.PYTHONPATH].filter(Boolean).join(delimiter);
}
