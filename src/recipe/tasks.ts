import type { Task } from "../../schemas/task.ts";

interface PythonOptions {
  /** Adds our callback to each Lightning or Transformers `Trainer`, and resumes it from the run's checkpoint. */
  attach?: boolean;
}

interface FunctionOptions extends PythonOptions {
  /** If false, the function gets the config as plain data. */
  instantiate?: boolean;
  /** Passes each top-level key of the config as a keyword argument. */
  kwargs?: boolean;
}

/** Calls a Python function with the config, in which each `_target_` node has become its object. */
export function pythonFunction(target: string, options: FunctionOptions = {}): Task {
  return { kind: "python_function", target, ...options, instantiate: options.instantiate ?? true };
}

export interface ScriptOptions extends PythonOptions {
  /** How the config is passed: as a `file` (the default), as `--flags`, as `key=value` `overrides`, or not at all. */
  config?: "file" | "flags" | "overrides" | "none";
  /** The flag that precedes the config file's path. */
  config_flag?: string;
  /** With `flags`: boolean keys that are passed as a bare `--key` when true, and left out when false. */
  switches?: string[];
  /** More arguments, which may refer to the config. */
  args?: string[];
}

/** Runs a Python file, given relative to the project, or a module as `python -m` does. */
export function pythonScript(file: string | { module: string }, options: ScriptOptions = {}): Task {
  const program = typeof file === "string" ? { script: file } : file;
  return { kind: "python_script", ...program, ...options, config: options.config ?? "file", args: options.args ?? [] };
}

/** Runs any program. Arguments may refer to the config, as in `"--lr=${optim.lr}"`. */
export function command(argv: string[]): Task {
  return { kind: "command", argv };
}
