import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import type { Command } from "commander";
import { execa } from "execa";
import { EnvironmentError, isRecipeError, RecipeError, UsageError } from "../../base/errors.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { replaceFile } from "../../base/replace-file.ts";
import type { Binding } from "../../codegen/bind/bind.ts";
import { isBindings } from "../../codegen/bind/header.ts";
import type { Answer } from "../../codegen/bind/signature.ts";
import { planStoreBinding, type StoreBinding, writeStoreBinding } from "../../codegen/program/bind-store.ts";
import { BOUND_ENDING, programOfBound } from "../../codegen/program/bound-file.ts";
import { programAt } from "../../codegen/program/load-program.ts";
import { moduleProgram, type Program } from "../../codegen/program/program.ts";
import { stringifyJson } from "../../config/json.ts";
import { openWorkspace, type Workspace } from "../../project/settings.ts";
import { findPython } from "../../python/find.ts";
import { workerPythonPath, workerScript } from "../../python/worker-paths.ts";
import { isProgramName } from "../../recipe/load/find.ts";
import { projectFiles } from "../../runs/code/project-files.ts";
import { dialog, print, style } from "../views/terminal.ts";

const DEFAULT_FILE = "recipes/bindings.ts";

interface Options {
  to?: string;
  hydra?: boolean;
  hf?: string;
  check?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .argument(
      "[targets...]",
      "dotted names of Python classes or functions; with none, it updates those that were bound before",
    )
    .option(
      "--hydra",
      "treat the targets as Hydra programs or modules, and record what each registers in the ConfigStore",
    )
    .option("--hf <model>", "write a builder that fine-tunes this Hugging Face model: NAME, NAME@REVISION or a folder")
    .option("--to <file>", `the file to write the builders to (default: ${DEFAULT_FILE})`)
    .option("--check", "write nothing, and exit 1 if the files are out of date")
    .option("--json", "print the builders and the changes as JSON")
    .action(bind);
}

async function bind(targets: string[], { to, hydra, hf, check = false, json }: Options): Promise<void> {
  if (to !== undefined && !to.endsWith(".ts") && !hydra) throw new UsageError(`--to takes a .ts file, not ${to}.`);
  if (hf !== undefined) {
    if (hydra || targets.length > 0) throw new UsageError("--hf takes one model, with no targets and no --hydra.");
    return (await import("../args/bind-pretrained.ts")).bindPretrained(hf, { to, check, json });
  }
  if (hydra && to !== undefined) throw new UsageError("--hydra writes its file beside the program, and takes no --to.");
  const workspace = await openWorkspace();
  const wantsAll = targets.length === 0 && to === undefined;
  const programs = hydra || wantsAll ? await programsFor(targets, workspace) : [];
  const files = hydra ? [] : await filesFor(targets, to, workspace);
  if (files.length + programs.length === 0) {
    if (hydra) throw new UsageError("no program has been bound yet. Name one: recipe bind --hydra train.py");
    throw new UsageError(`${to ?? "this project"} has no builders yet. Name some: recipe bind torch.optim.AdamW`);
  }
  const python = await findPython({ torch: false });
  if (!python) throw new EnvironmentError("No Python 3.10 or newer is on PATH. Name one in RECIPE_PYTHON.");
  const { planBinding } = await import("../../codegen/bind/bind.ts");
  const read = (names: string[]) => readSignatures(python.program, names, workspace.dir);

  const bindings: Binding[] = [];
  for (const file of files) {
    const binding = planBinding(relative(".", file), targets, { read, checking: check }).catch((error: unknown) => {
      if (!isRecipeError(error) || !error.message.includes("ModuleNotFoundError")) throw error;
      throw new RecipeError(
        `${error.message}\nThe Python that was used is ${python.program}. Set RECIPE_PYTHON to use another.`,
        error.exitCode,
      );
    });
    bindings.push(await binding);
  }
  const stores: StoreBinding[] = [];
  for (const program of programs) stores.push(await planStoreBinding(program, dialog));
  for (const store of check ? [] : stores) writeStoreBinding(store);
  const stale = bindings.filter(({ changes }) => changes.length > 0);
  for (const { file, text } of check ? [] : stale) {
    makeFolder(dirname(file));
    replaceFile(file, text);
  }
  const shown = [
    ...bindings.map(({ text: _, ...binding }) => binding),
    ...stores.map(({ file, configs, changes }) => ({ file: relative(".", file), configs, changes })),
  ];
  const fails = check && shown.some(({ changes }) => changes.length > 0);
  if (fails) process.exitCode = 1;
  if (json) return print(stringifyJson({ files: shown }, 2));
  for (const one of shown) {
    print(bindingView(one, "configs" in one ? one.configs : one.builders.map(({ name }) => name), check));
  }
  if (fails) print(`Run \`recipe bind\` to bring the ${stale.length > 0 ? "builders" : "files"} up to date.`);
}

/** With no names, the programs that were bound before. */
async function programsFor(targets: string[], workspace: Workspace): Promise<Program[]> {
  const project = realpathSync(workspace.dir);
  const isModule = (name: string) => !isProgramName(name) && /^\p{ID_Continue}+(\.\p{ID_Continue}+)*$/u.test(name);
  if (targets.length > 0) {
    return targets.map((name) => (isModule(name) ? moduleProgram(project, name) : programAt(project, name)));
  }
  const files = (await projectFiles(workspace)).files.filter((file) => file.endsWith(BOUND_ENDING));
  return files.map((file) => programOfBound(project, join(project, file)));
}

async function filesFor(targets: string[], to: string | undefined, workspace: Workspace): Promise<string[]> {
  const odd = targets.find((name) => !/^\p{ID_Continue}+(\.\p{ID_Continue}+)+$/u.test(name) || name.endsWith(".py"));
  if (odd !== undefined) {
    const advice = isProgramName(odd) ? ` For a Hydra program, write: recipe bind --hydra ${odd}` : "";
    throw new UsageError(`${odd} is not a dotted name, such as my_project.models.Net.${advice}`);
  }
  const named = to === undefined ? join(workspace.dir, DEFAULT_FILE) : resolve(to);
  if (targets.length > 0) return [named];
  const others = to === undefined ? (await projectFiles(workspace)).files.map((file) => join(workspace.dir, file)) : [];
  return [...new Set([named, ...others])].filter(
    (file) => file.endsWith(".ts") && existsSync(file) && isBindings(new TextDecoder().decode(readFileSync(file))),
  );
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

function bindingView({ file, changes }: Pick<Binding, "file" | "changes">, held: string[], check: boolean): string {
  const names = held.join(", ") || "nothing is registered";
  if (changes.length === 0) return `${file} is up to date: ${names}`;
  const heading = check ? style.red(`${file} is out of date`) : `Wrote ${file}: ${names}`;
  return [heading, ...changes.map(({ target, message }) => `  ${style.cyan(target)}: ${message}`)].join("\n");
}
