import { existsSync, readFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import type { Command } from "commander";
import { execa } from "execa";
import { EnvironmentError, isRecipeError, RecipeError, UsageError } from "../../base/errors.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { replaceFile } from "../../base/replace-file.ts";
import type { Binding } from "../../codegen/bind/bind.ts";
import { isBindings } from "../../codegen/bind/header.ts";
import type { Answer } from "../../codegen/bind/signature.ts";
import { stringifyJson } from "../../config/json.ts";
import { openWorkspace, type Workspace } from "../../project/settings.ts";
import { findPython } from "../../python/find.ts";
import { workerPythonPath, workerScript } from "../../python/worker-paths.ts";
import { projectFiles } from "../../runs/code/project-files.ts";
import { dialog, print, style } from "../views/terminal.ts";

const DEFAULT_FILE = "recipes/bindings.ts";

interface Options {
  to?: string;
  check?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .argument("[targets...]", "dotted names of Python classes or functions; with none, those bound before")
    .option("--to <file>", `the file of builders (default: ${DEFAULT_FILE})`)
    .option("--check", "write nothing, and exit 1 if the Python has changed")
    .option("--json", "print the builders and the changes as JSON")
    .action(bind);
}

async function bind(targets: string[], { to, check = false, json }: Options): Promise<void> {
  const workspace = await openWorkspace();
  const files = await filesFor(targets, to, workspace);
  const python = await findPython({ torch: false });
  if (!python) throw new EnvironmentError("No Python 3.10 or newer is on PATH. Name one in RECIPE_PYTHON.");
  const { planBinding } = await import("../../codegen/bind/bind.ts");
  const read = (names: string[]) => readSignatures(python.program, names, workspace.dir);

  const bindings: Binding[] = [];
  for (const file of files) {
    const binding = planBinding(relative(".", file), targets, { read, checking: check }).catch((error: unknown) => {
      if (!isRecipeError(error) || !error.message.includes("ModuleNotFoundError")) throw error;
      throw new RecipeError(
        `${error.message}\nThis was ${python.program}. RECIPE_PYTHON names another.`,
        error.exitCode,
      );
    });
    bindings.push(await binding);
  }
  const stale = bindings.filter(({ changes }) => changes.length > 0);
  for (const { file, text } of check ? [] : stale) {
    makeFolder(dirname(file));
    replaceFile(file, text);
  }
  if (check && stale.length > 0) process.exitCode = 1;
  if (json) return print(stringifyJson({ files: bindings.map(({ text: _, ...shown }) => shown) }, 2));
  for (const binding of bindings) print(bindingView(binding, check));
  if (check && stale.length > 0) print("Run `recipe bind` to bring the builders up to date.");
}

async function filesFor(targets: string[], to: string | undefined, workspace: Workspace): Promise<string[]> {
  const odd = targets.find((name) => !/^\p{ID_Continue}+(\.\p{ID_Continue}+)+$/u.test(name) || name.endsWith(".py"));
  if (odd !== undefined) throw new UsageError(`${odd} is not a dotted name, such as my_project.models.Net.`);
  if (to !== undefined && !to.endsWith(".ts")) throw new UsageError(`--to takes a .ts file, not ${to}.`);
  const named = to === undefined ? join(workspace.dir, DEFAULT_FILE) : resolve(to);
  if (targets.length > 0) return [named];
  const others = to === undefined ? (await projectFiles(workspace)).files.map((file) => join(workspace.dir, file)) : [];
  const found = [...new Set([named, ...others])].filter(
    (file) => file.endsWith(".ts") && existsSync(file) && isBindings(new TextDecoder().decode(readFileSync(file))),
  );
  if (found.length > 0) return found;
  throw new UsageError(`${to ?? "this project"} has no builders yet. Name some: recipe bind torch.optim.AdamW`);
}

async function readSignatures(python: string, targets: string[], project: string): Promise<Answer> {
  dialog.progress(`Importing ${targets.join(", ")}`);
  // In the project's folder, as a worker is, so that the same names can be imported.
  const program = python.includes("/") ? resolve(python) : python;
  const { failed, stdout, stderr } = await execa(program, ["-B", workerScript("signatures/__main__.py"), ...targets], {
    cwd: project,
    env: { PYTHONPATH: workerPythonPath() },
    stdin: "ignore",
    reject: false,
  });
  dialog.progress(undefined);
  if (!failed && stdout) return JSON.parse(stdout);
  throw new EnvironmentError(`${python} could not read the signatures:\n${stderr.split("\n").slice(-15).join("\n")}`);
}

function bindingView({ file, builders, changes }: Binding, check: boolean): string {
  const names = builders.map(({ name }) => name).join(", ");
  if (changes.length === 0) return `${file} is up to date: ${names}`;
  const heading = check ? style.red(`${file} is out of date`) : `Wrote ${file}: ${names}`;
  return [heading, ...changes.map(({ target, message }) => `  ${style.cyan(target)}: ${message}`)].join("\n");
}
