import { basename, dirname, join, normalize } from "node:path/posix";
import type { Plan } from "../../schemas/plan.ts";
import { TRAINER_TARGET } from "../../schemas/task.ts";
import { certainImports } from "./import-statements.ts";

/** The code that a job will find in its working folder. */
export interface Sources {
  /** Every file and symbolic link, by its path in the project. */
  paths: ReadonlySet<string>;
  read(path: string): string | undefined;
}

/** A top-level module that the task imports and that the project does not hold. */
export interface OutsideImport {
  name: string;
  /** For people: the file that imports it. */
  by: string;
  /** False if the code changes where Python looks, so that only running it would tell. */
  isCertain: boolean;
  /** The project holds it after all, but in `src`, where Python does not look unless it is told to. */
  isInSrc?: boolean;
}

/** The modules that a plan's task names, which is all of the plan that `outsideImports` reads besides the task. */
export function configTargets({ task, config }: Plan): string[] {
  const targetsIn = (node: unknown): string[] => {
    if (typeof node !== "object" || node === null) return [];
    const { _target_: target, _recursive_: isRecursive } = node as Record<string, unknown>;
    const own = typeof target === "string" && /^[\w.]+$/.test(target) ? [target] : [];
    return isRecursive === false ? own : [...own, ...Object.values(node).flatMap(targetsIn)];
  };
  return task?.kind === "python_function" && task.instantiate ? targetsIn(config) : [];
}

/** Follows a task's imports through the project's own modules, without running any, and gives those that lead out. */
export function outsideImports(plan: Plan, sources: Sources): OutsideImport[] {
  const { task } = plan;
  // A command chooses its own interpreter.
  if (!task || task.kind === "command") return [];
  const cwd = ("cwd" in task && task.cwd) || ".";
  const script = "script" in task && task.script && !task.module ? normalize(task.script) : undefined;
  const walk = new ImportWalk(sources, script ? dirname(script) : cwd);
  if (task.kind === "hydra") walk.follow("hydra", "a Hydra task");
  // Late values are filled only in the job.
  if ("PYTHONPATH" in (plan.launcher.env ?? {}) || cwd.includes("${")) walk.isCertain = false;

  if (script) walk.visit(script, "__main__");
  else if (task.kind !== "python_function") {
    walk.follow(task.module ?? "", "the task", "__main__");
    walk.follow(`${task.module}.__main__`, "the task", "__main__");
  } else if (task.target === TRAINER_TARGET) {
    for (const name of ["torch", "numpy"]) walk.follow(name, "the built-in trainer");
  } else walk.follow(task.target, "the task", task.target.split(/[.:]/).at(-1));
  for (const target of configTargets(plan)) walk.follow(target, "a _target_ of the config");
  return [...walk.found.values()];
}

class ImportWalk {
  readonly found = new Map<string, OutsideImport>();
  isCertain = true;
  readonly #visited = new Set<string>();
  /** For each top-level name, the folders of the project from which it could be imported. */
  readonly #homes = new Map<string, Set<string>>();

  constructor(
    private readonly sources: Sources,
    private readonly firstOnPath: string,
  ) {
    for (const file of sources.paths) {
      // A name without an extension may be a link to a package.
      if (!/\.(py|pyc|so)$|(^|\/)\w+$/.test(file)) continue;
      for (let path = file; path !== "." && path !== "/"; path = dirname(path)) {
        const [name = "", folder] = [basename(path).split(".")[0], dirname(path)];
        if (folder !== firstOnPath && sources.paths.has(join(folder, "__init__.py"))) continue;
        this.#homes.set(name, (this.#homes.get(name) ?? new Set()).add(folder));
      }
    }
  }

  follow(module: string, by: string, entry?: string): void {
    const parts = module.split(/[.:]/);
    const [name = ""] = parts;
    if (!/^\w+$/.test(name) || ["recipe_worker", "__main__"].includes(name)) return;
    const homes = this.#homes.get(name);
    if (!homes) {
      if (!this.found.has(name)) this.found.set(name, { name, by, isCertain: this.isCertain });
      return;
    }
    // A module in any other folder may be one that merely shares the name of an installed package.
    const home = [this.firstOnPath, ".", "src"].find((folder) => homes.has(folder));
    if (home === "src" && home !== this.firstOnPath && this.isCertain && !this.found.has(name))
      this.found.set(name, { name, by, isCertain: true, isInSrc: true });
    if (home) this.#visitPackages(home, parts, entry);
    // Such a module may exist only to extend the path.
    else if ([...homes].some((folder) => this.#changesPath(join(folder, `${name}.py`)))) this.isCertain = false;
  }

  visit(file: string, entry?: string): void {
    if (this.#visited.has(file) || !this.sources.paths.has(file)) return;
    this.#visited.add(file);
    for (const statement of certainImports(this.sources.read(file) ?? "", entry)) {
      if (statement.kind === "changes-path") {
        this.isCertain = false;
        continue;
      }
      const { module, names } = statement;
      const dots = module.search(/[^.]|$/);
      for (const name of [module.slice(dots), ...names.map((name) => `${module.slice(dots)}.${name}`)]) {
        if (dots === 0) this.follow(name, file);
        else this.#visitPackages(join(file, "../".repeat(dots)), name.split(".").filter(Boolean));
      }
    }
  }

  /** Importing `a.b.c` runs `a`, then `a.b`, and then `a.b.c`. */
  #visitPackages(folder: string, parts: readonly string[], entry?: string): void {
    for (const index of parts.keys()) {
      const path = join(folder, ...parts.slice(0, index + 1));
      if (this.sources.paths.has(`${path}/__init__.py`)) this.visit(`${path}/__init__.py`);
      else this.visit(`${path}.py`, entry);
    }
  }

  #changesPath(file: string): boolean {
    const source = this.sources.paths.has(file) ? this.sources.read(file) : undefined;
    return certainImports(source ?? "").some(({ kind }) => kind === "changes-path");
  }
}
