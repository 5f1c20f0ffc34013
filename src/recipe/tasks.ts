import type { Task } from "../../schemas/task.ts";

/** The options that `pythonFunction` and `pythonScript` share. */
interface PythonOptions {
  /** Adds `RecipeCallback` to each Lightning or Transformers `Trainer`, and resumes it from the run's checkpoint. */
  attach?: boolean;
}

/** The options of `pythonFunction`. */
interface FunctionOptions extends PythonOptions {
  /** If false, the function gets the config as plain data. */
  instantiate?: boolean;
  /** Passes each top-level key of the config as a keyword argument. */
  kwargs?: boolean;
}

/**
 * Makes a task that calls a Python function, such as `my_project.train.main`, with the config. Each section that has a
 * `_target_` is first replaced by the object that it describes.
 */
export function pythonFunction(target: string, options: FunctionOptions = {}): Task {
  return { kind: "python_function", target, ...options, instantiate: options.instantiate ?? true };
}

/** The options of `pythonScript`. */
export interface ScriptOptions extends PythonOptions {
  /** How the config is passed: as a `file` (the default), as `--flags`, as `key=value` `overrides`, or not at all. */
  config?: "file" | "flags" | "overrides" | "none";
  /** The flag to put before the config file's path, such as `--config`. By default the path is passed alone. */
  config_flag?: string;
  /** With `config: "flags"`, these boolean keys are passed as a bare `--key` when true, and left out when false. */
  switches?: string[];
  /** More command-line arguments. They may refer to the config, as in `"--lr=${optim.lr}"`. */
  args?: string[];
}

/** Makes a task that runs a Python file, whose path is relative to the project, or a module as `python -m` does. */
export function pythonScript(file: string | { module: string }, options: ScriptOptions = {}): Task {
  const program = typeof file === "string" ? { script: file } : file;
  return { kind: "python_script", ...program, ...options, config: options.config ?? "file", args: options.args ?? [] };
}

/** Makes a task that runs any program. Its arguments may refer to the config, as in `"--lr=${optim.lr}"`. */
export function command(argv: string[]): Task {
  return { kind: "command", argv };
}
