import { basename, dirname, join, relative, resolve } from "node:path";
import { UsageError } from "../../base/errors.ts";
import { kindOf } from "../../config/hydra/files.ts";
import { readPython } from "./python-text.ts";

/** A Python program of a project. */
export interface Program {
  project: string;
  /** An absolute path. A module that is installed elsewhere has none. */
  file: string | undefined;
  /** How a recipe names it. */
  target: { script: string; module?: undefined } | { module: string; script?: undefined };
}

export function scriptProgram(project: string, path: string): Program {
  if (kindOf(path) !== "file") throw new UsageError(`there is no file ${relative(".", path)}.`);
  return { project, file: resolve(path), target: { script: within(project, path) } };
}

export function moduleProgram(project: string, module: string): Program {
  const path = module.replaceAll(".", "/");
  const candidates = [project, join(project, "src")].flatMap((top) =>
    [`${path}.py`, `${path}/__main__.py`].map((file) => join(top, file)),
  );
  return { project, file: candidates.find((file) => kindOf(file) === "file"), target: { module } };
}

/** The program as a command names it. */
export function programLabel({ file, target }: Program): string {
  return target.module ?? relative(".", file as string);
}

/** The name of its recipe. */
export function programName({ target }: Program): string {
  return target.module?.split(".").at(-1) ?? basename(target.script as string, ".py");
}

/** A path relative to the project, which is all that travels with a run. */
export function within(project: string, path: string): string {
  const inside = relative(project, resolve(path));
  if (/^\.\.(\/|$)/.test(inside)) throw new UsageError(`${path} is outside the project, ${project}. Start higher up.`);
  return inside || ".";
}

/** Whether this occurs in the program, or in any file of the project that it imports, however indirectly. */
export function programMentions({ file, project }: Program, pattern: RegExp): boolean {
  if (file === undefined) return false;
  const tops = [dirname(file), project, join(project, "src")];
  const files = new Set([file]);
  for (const one of files) {
    const text = readPython(one).replace(/#.*/g, "");
    if (pattern.test(text)) return true;
    for (const name of importsIn(text)) for (const imported of filesOf(name, one, tops)) files.add(imported);
  }
  return false;
}

/** In `from a import b`, b may be a module too. */
function importsIn(text: string): string[] {
  const statements = [...text.matchAll(/^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|.*)/gm)];
  return statements.flatMap(([, from, list = ""]) => {
    const names = list.split(",").flatMap((item) => /[\w.*]+/.exec(item)?.[0] ?? []);
    return from === undefined ? names : names.map((name) => `${from}${from.endsWith(".") ? "" : "."}${name}`);
  });
}

function filesOf(name: string, importer: string, tops: string[]): string[] {
  const dots = name.search(/[^.]/);
  const parts = name.slice(dots).split(".");
  const starts = dots > 0 ? [resolve(importer, "../".repeat(dots))] : tops;
  const paths = starts.flatMap((start) => parts.map((_part, at) => join(start, ...parts.slice(0, at + 1))));
  return paths.flatMap((path) => [`${path}.py`, `${path}/__init__.py`]).filter((file) => kindOf(file) === "file");
}
