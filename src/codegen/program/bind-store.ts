import { existsSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { execa } from "execa";
import type { BoundStore } from "../../../schemas/bound-store.ts";
import type { Dialog } from "../../base/dialog.ts";
import { EnvironmentError, isRecipeError, UsageError } from "../../base/errors.ts";
import { replaceFile } from "../../base/replace-file.ts";
import { ConfigStore } from "../../config/hydra/store.ts";
import { canonicalJson } from "../../config/json.ts";
import { findPython } from "../../python/find.ts";
import { workerPythonPath, workerScript } from "../../python/worker-paths.ts";
import type { Change } from "../bind/changes.ts";
import { boundFileOf, editedSince, openBound, sourceDigest, startsHydra } from "./bound-file.ts";
import { type Program, programLabel } from "./program.ts";
import { readPython } from "./python-text.ts";

const MARK = "# Written by `recipe bind --hydra`";

export interface StoreBinding {
  /** An absolute path. */
  file: string;
  /** What the file should hold. */
  text: string;
  configs: string[];
  /** Empty if the file has the configs that the program registers. */
  changes: Change[];
  /** Whether it also records today's Python files. */
  isCurrent: boolean;
}

/** Imports a program, and works out the file of what it registers in Hydra's ConfigStore. Nothing is written. */
export async function planStoreBinding(program: Program, dialog: Dialog): Promise<StoreBinding> {
  const file = boundFileOf(program);
  const label = programLabel(program);
  if (existsSync(file) && readPython(file).trim() && !readPython(file).includes(MARK)) {
    throw new UsageError(`${relative(".", file)} was not written by recipe bind, so it is left alone. Move it away.`);
  }
  // Any other program would run to its end, and may train.
  if (program.file && !startsHydra(program)) {
    throw new UsageError(`neither ${label} nor the project's files that it imports use @hydra.main.`);
  }
  const { sources, body } = await askPython(program, dirname(file), dialog);
  const digests = sources.map((name) => `\n  ${JSON.stringify(name)}: "${sourceDigest(join(dirname(file), name))}"`);
  const text = [
    `${MARK}, which rewrites it. Commit it: planning reads it in place of the Python.`,
    "format: 1",
    ...(program.target.module ? [`module: ${JSON.stringify(program.target.module)}`] : []),
    `sources:${digests.join("") || " {}"}`,
    body,
  ].join("\n");
  const current = new ConfigStore(file, basename(file), text).data;
  const old = readable(file);
  const changes = changesBetween(old?.data, current);
  const isCurrent = old !== undefined && changes.length === 0 && editedSince(old).length === 0;
  return { file, text, configs: Object.keys(current.configs), changes, isCurrent };
}

export function writeStoreBinding({ file, text, isCurrent }: StoreBinding): void {
  if (!isCurrent) replaceFile(file, text);
}

export function changesText(changes: readonly Change[]): string {
  return changes.map(({ target, message }) => `\n  ${target}: ${message}`).join("");
}

async function askPython(
  program: Program,
  folder: string,
  dialog: Dialog,
): Promise<{ sources: string[]; body: string }> {
  const label = programLabel(program);
  const python = (await findPython({ torch: false }))?.program;
  if (!python) throw new EnvironmentError("No Python 3.10 or newer is on PATH. Name one in RECIPE_PYTHON.");
  dialog.progress(`Importing ${label}`);
  const target = program.target.module ? ["module", program.target.module] : ["script", program.file as string];
  const { stdout, stderr, exitCode } = await execa(
    python.includes("/") ? resolve(python) : python,
    ["-B", workerScript("config_store/__main__.py"), folder, ...target],
    { cwd: program.project, env: { PYTHONPATH: workerPythonPath() }, stdin: "ignore", reject: false },
  );
  dialog.progress(undefined);
  if (stdout) return JSON.parse(stdout);
  const tail = stderr.split("\n").slice(-15).join("\n");
  if (exitCode === 0)
    throw new UsageError(`${label} ended without starting Hydra. Does it call its main function?\n${tail}`.trim());
  throw new EnvironmentError(`${python} could not import ${label}. RECIPE_PYTHON names another Python.\n${tail}`);
}

/** A damaged file, as a merge may leave it, is simply written again. */
function readable(file: string): ConfigStore | undefined {
  try {
    return openBound(file);
  } catch (error) {
    if (isRecipeError(error)) return undefined;
    throw error;
  }
}

function changesBetween(old: BoundStore | undefined, current: BoundStore): Change[] {
  if (!old) return [{ target: "config_name", message: current.config_name ?? "none" }];
  const classes = differing(old.classes, current.classes).map(({ name, how }) => {
    const [before, after] = [old.classes[name], current.classes[name]];
    const fields = before && after ? differing(before.fields, after.fields).map((one) => `${one.how} ${one.name}`) : [];
    return { target: name, message: fields.join(", ") || `${how} dataclass` };
  });
  const configs = differing(old.configs, current.configs).map(({ name, how }) => ({
    target: name,
    message: `${how} config`,
  }));
  const places = (["config_path", "config_name"] as const)
    .filter((key) => old[key] !== current[key])
    .map((key) => ({ target: key, message: `${old[key]} became ${current[key]}` }));
  return [...places, ...classes, ...configs];
}

function differing(before: Record<string, unknown>, after: Record<string, unknown>): { name: string; how: string }[] {
  return Object.keys({ ...before, ...after }).flatMap((name) => {
    if (!Object.hasOwn(before, name)) return { name, how: "added" };
    if (!Object.hasOwn(after, name)) return { name, how: "removed" };
    return canonicalJson(before[name]) === canonicalJson(after[name]) ? [] : { name, how: "changed" };
  });
}
