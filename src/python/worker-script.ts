import { execa } from "execa";
import type { Dialog } from "../base/dialog.ts";
import { EnvironmentError, UsageError } from "../base/errors.ts";
import { stringifyJson } from "../config/json.ts";
import { type PythonNeeds, requirePython } from "./find.ts";
import { workerPythonPath, workerScript } from "./worker-paths.ts";

/** A line of the output of `recipe_worker/script.py`. */
interface Message<Result> {
  result?: Result;
  error?: string;
  is_usage?: boolean;
  notice?: string;
}

/**
 * Runs one of the worker's scripts once, for a command, and returns its answer. Unlike a `PythonProcess`, the script can
 * show notices and report bad usage, and what its libraries print is hidden unless it crashes.
 */
export async function askWorker<Result>(
  script: string,
  args: object,
  { cwd, needs, dialog }: { cwd: string; needs: PythonNeeds; dialog: Dialog },
): Promise<Result> {
  const { program } = await requirePython(needs, dialog);
  const child = execa(program, [workerScript(script)], {
    cwd,
    env: { PYTHONPATH: workerPythonPath() },
    input: stringifyJson(args),
    reject: false,
  });
  let last: Message<Result> = {};
  for await (const line of child) {
    if (!/^\{"(result|error|notice)"/.test(line)) continue;
    last = JSON.parse(line);
    if (last.notice !== undefined) dialog.notice(last.notice);
  }
  const { stderr, shortMessage } = await child;
  if (last.result !== undefined) return last.result;
  throw new (last.is_usage ? UsageError : EnvironmentError)(last.error ?? (stderr || String(shortMessage)));
}
