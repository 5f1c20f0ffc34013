import { existsSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { digest } from "../../base/digest.ts";
import { kindOf } from "../../config/hydra/files.ts";
import { ConfigStore } from "../../config/hydra/store.ts";
import { beforeComposition, entryPointOf } from "./entry-point.ts";
import { moduleProgram, type Program, programMentions, scriptProgram } from "./program.ts";
import { readPython, statementsOf } from "./python-text.ts";

/** `recipe bind --hydra train.py` writes `train.hydra.yaml` beside it. */
export const BOUND_ENDING = ".hydra.yaml";

export function boundFileOf({ file, project, target }: Program): string {
  return (file?.replace(/\.py$/, "") ?? join(project, target.module as string)) + BOUND_ENDING;
}

export function openBound(file: string): ConfigStore {
  return new ConfigStore(file, relative(".", file));
}

export function boundStoreOf(program: Program): ConfigStore | undefined {
  return existsSync(boundFileOf(program)) ? openBound(boundFileOf(program)) : undefined;
}

/** The program that a file was written for. A file that cannot be read is taken to be a script's. */
export function programOfBound(project: string, file: string): Program {
  const module = /^module: *["']?([^\s"']+)/m.exec(readPython(file))?.[1];
  return module ? moduleProgram(project, module) : scriptProgram(project, `${file.slice(0, -BOUND_ENDING.length)}.py`);
}

/** Whether the text of the program, or of what it imports, shows that it is a Hydra application. */
export function startsHydra(program: Program): boolean {
  const signs = /\bhydra\.main\b|\b(hydra_main|_run_hydra|hydra_runner)\b|^from hydra import .*\bmain\b/m;
  return entryPointOf(program) !== undefined || programMentions(program, signs);
}

/** Whether the program's text shows that it registers configs. */
export function registersConfigs(program: Program): boolean {
  const signs = /\bConfigStore(WithProvider)?\s*[.(]|\.add_to_hydra_store\(|\bdeferred_hydra_store\s*=/;
  return entryPointOf(program)?.hasSchema || programMentions(program, signs);
}

/** A digest that comments, layout and the body of the function that Hydra calls do not change. */
export function sourceDigest(file: string): string {
  const statements = beforeComposition(statementsOf(readPython(file)));
  return digest(statements.map(({ indent, tokens }) => `${indent} ${tokens.join(" ")}`).join("\n")).slice(0, 16);
}

/** The Python files that were edited since the file was written. Only Python can tell whether that changed a config. */
export function editedSince({ file, data }: ConfigStore): string[] {
  const sources = Object.entries(data.sources).map(([name, known]) => [join(dirname(file), name), known] as const);
  const edited = sources.filter(([source, known]) => kindOf(source) !== "file" || sourceDigest(source) !== known);
  return edited.map(([source]) => relative(".", source));
}
