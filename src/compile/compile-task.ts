import { type Task, taskSchema } from "../../schemas/task.ts";
import { isRecipeError } from "../base/errors.ts";
import { pathText, splitPath, valueAt } from "../config/paths.ts";
import { concatenate, evaluateText } from "../config/reference/evaluate.ts";
import { findLate, type Late, toTemplates } from "../config/reference/late.ts";
import { INVALID } from "../config/slot.ts";
import { mapLeaves, showValue, withoutFloats } from "../config/values.ts";
import { originOf } from "../recipe/origins/call-site.ts";
import { hydraTask } from "./hydra-task.ts";
import type { Resolution } from "./resolution.ts";

const SECRET_ADVICE = 'would put a secret on a command line. Pass it as launcher: { env: { NAME: secret("NAME") } }.';

/** The plan's task, with its references to the config resolved. A YAML file alone has none. */
export function compileTask(resolution: Resolution): Task | null {
  const { definition, resolver, config } = resolution;
  const given = definition.given.task ?? hydraTask(resolution);
  if (!given) return null;
  const report = (path: string, value: unknown, message: string): void => {
    const from = originOf(definition.site, ["0", "task"]);
    resolver.problems.push({ path, value: value === undefined ? undefined : showValue(value), from, message });
  };
  const parsed = taskSchema.safeParse(given);
  if (!parsed.success) {
    for (const issue of parsed.error.issues) {
      const path = issue.path.map(String);
      report(pathText(["task", ...path]), valueAt(given, path), issue.message);
    }
    return null;
  }
  for (const key of Object.keys(given).filter(
    (name) => !(name in parsed.data) && Reflect.get(given, name) !== undefined,
  )) {
    report(`task.${key}`, undefined, "is not an option of this task.");
  }

  const task = mapLeaves(parsed.data, (leaf, path) => {
    if (typeof leaf !== "string" || !leaf.includes("${")) return leaf;
    try {
      const value = evaluateText(leaf, resolver.scopeAt(config));
      if (path[0] === "resume") return withoutFloats(toTemplates(value));
      if (hasSecret(value)) report(pathText(["task", ...path]), leaf, SECRET_ADVICE);
      return toTemplates(concatenate([value]));
    } catch (error) {
      if (error === INVALID) return leaf;
      if (!isRecipeError(error)) throw error;
      report(pathText(["task", ...path]), leaf, error.message);
      return leaf;
    }
  }) as Task;

  if (
    task.kind === "python_function" &&
    !/^(?!.*\.py(:|$))[\p{L}_][\p{L}\d_]*([.:][\p{L}_][\p{L}\d_]*)+$/u.test(task.target)
  ) {
    report("task.target", task.target, 'must be the dotted name of a function, such as "my_project.train.main".');
  }
  if (task.kind !== "python_script") return task;
  if (!task.script && !task.module) report("task.script", "", 'must name a file, as in pythonScript("train.py").');
  if (task.config_flag !== undefined && task.config !== "file") {
    report("task.config_flag", task.config_flag, 'applies only with config: "file".');
  }
  if (task.switches?.length && task.config !== "flags")
    report("task.switches", task.switches, 'applies only with config: "flags".');
  for (const key of task.switches ?? []) {
    const value = valueAt(config.value, splitPath(key));
    if (typeof value !== "boolean" && !config.spoiled)
      report("task.switches", key, "must name a key that is true or false.");
  }
  if (task.config === "flags" || task.config === "overrides") {
    mapLeaves(config.value, (leaf, path) => {
      const key = pathText(path);
      if (hasSecret(leaf)) resolver.problems.push({ path: key, ...resolution.settingAt(key), message: SECRET_ADVICE });
    });
  }
  return task;
}

function hasSecret(value: unknown): boolean {
  const isSecret = ({ pieces }: Late) =>
    pieces.some((piece) => typeof piece !== "string" && /\$\{\s*secret\s*:/.test(piece.source));
  return findLate(value, isSecret) !== undefined;
}
