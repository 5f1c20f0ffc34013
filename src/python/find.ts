import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { execa } from "execa";
import type { Dialog } from "../base/dialog.ts";
import { digest } from "../base/digest.ts";
import { EnvironmentError } from "../base/errors.ts";
import { expandHome } from "../base/home.ts";
import { cacheDir, packageDir } from "../base/install-paths.ts";
import { holdLock } from "../base/lock.ts";
import { makeFolder } from "../base/make-folder.ts";
import { type Installed, installedProbe, readInstalled } from "./installed.ts";
import { SetUpProgress } from "./progress.ts";

export interface Python {
  program: string;
  /** Where this Python was found. */
  source: "RECIPE_PYTHON" | "launcher.python" | "PATH" | "recipe setup";
  version: string;
  /** PyTorch's version, if it is installed. */
  torch: string | null;
}

export interface PythonNeeds {
  /** `launcher.python` */
  configured?: string;
  torch: boolean;
}

/** A lock that has not been renewed for this long was left by a set-up that was killed. */
const STALE_LOCK_MILLISECONDS = 30_000;

// Importing torch would take seconds, and so would importlib.metadata in a large environment.
const PROBE = `
import sys
sys.path = [folder for folder in sys.path if folder]  # The project may have a json.py of its own.
import importlib.util, json, os, runpy
spec = importlib.util.find_spec("torch")
torch = spec and spec.origin and runpy.run_path(os.path.join(os.path.dirname(spec.origin), "version.py"))["__version__"]
print(json.dumps({"version": sys.version.split()[0], "recent": sys.version_info >= (3, 10), "torch": torch}))
`;

/** The Python that workers would get. Undefined if it is the one that `recipe setup` has yet to make. */
export async function findPython({ configured, torch }: PythonNeeds): Promise<Python | undefined> {
  const named = pythonInEnvironment() ?? configured;
  if (named) return namedPython(named, process.env.RECIPE_PYTHON ? "RECIPE_PYTHON" : "launcher.python", torch);

  const onPath = await pythonOnPath();
  if (onPath?.torch) return onPath;
  // Code that is not ours may need no PyTorch, and the environment that its user activated holds what it does need.
  if (onPath && !torch && (process.env.VIRTUAL_ENV || process.env.CONDA_PREFIX)) return onPath;
  const managed = isSetUp() ? await probe(managedPython(), "recipe setup") : undefined;
  return managed ?? (torch ? undefined : onPath);
}

/** The program that a dry run shows, whether or not it is there yet. */
export async function foreseePython(needs: PythonNeeds): Promise<string> {
  return pythonInEnvironment() ?? needs.configured ?? (await findPython(needs))?.program ?? managedPython();
}

/** What the Python that workers would get has installed. */
export async function installedHere(needs: PythonNeeds): Promise<Installed | undefined> {
  const python = await findPython(needs);
  if (!python) return undefined;
  const { stdout } = await execa(python.program, ["-c", installedProbe()], { reject: false, stdin: "ignore" });
  return readInstalled(stdout);
}

/** Like `findPython`, but offers the set-up where that is the only way on. */
export async function requirePython(needs: PythonNeeds, dialog: Dialog): Promise<Python> {
  const found = await findPython(needs);
  if (found) return found;
  const offer = `No Python with PyTorch was found. Install it (several GB) in ${environmentDir()}?`;
  if (dialog.ask && !/^(y|$)/i.test((await dialog.ask(`${offer} [Y/n] `)).trim())) {
    throw new EnvironmentError(
      "This needs PyTorch. Run `recipe setup`, or name a Python that has it in RECIPE_PYTHON.",
    );
  }
  if (!dialog.ask) dialog.notice("No Python with PyTorch was found, so `recipe setup` runs first, this once.");
  return setUpPython(dialog);
}

/** Makes the managed environment, unless it is whole and current. */
export async function setUpPython(dialog: Dialog, { force = false } = {}): Promise<Python> {
  const unlock = await lockSetUp(dialog);
  try {
    const existing = !force && isSetUp() ? await probe(managedPython(), "recipe setup") : undefined;
    if (existing?.torch) return existing;
    const base = await pythonOnPath();
    if (!base) throw new EnvironmentError("No Python 3.10 or newer is on PATH. Install one, or set RECIPE_PYTHON.");
    dialog.notice(`Installing PyTorch in ${environmentDir()}. This takes a few minutes.`);
    await step(base.program, ["-m", "venv", "--clear", environmentDir()], dialog);
    await step(managedPython(), ["-m", "pip", "install", "--requirement", requirementsFile()], dialog);
    writeFileSync(stampFile(), "");
    return await namedPython(managedPython(), "recipe setup", true);
  } finally {
    await unlock();
  }
}

/** Workers start in another folder, so a relative path is made absolute. */
function pythonInEnvironment(): string | undefined {
  const named = process.env.RECIPE_PYTHON || undefined;
  return named?.includes("/") ? resolve(expandHome(named)) : named;
}

const environmentDir = (): string => join(cacheDir(), "python");
const managedPython = (): string => join(environmentDir(), "bin/python");
const requirementsFile = (): string => join(packageDir(), "worker/requirements.txt");
const isSetUp = (): boolean => existsSync(stampFile());

/** Written last, so that an interrupted install is never taken for a whole one. */
function stampFile(): string {
  const requirements = digest(readFileSync(requirementsFile()));
  return join(environmentDir(), `installed-${requirements.slice(0, 12)}`);
}

async function namedPython(program: string, source: Python["source"], torch: boolean): Promise<Python> {
  const python = await probe(program, source);
  if (!python)
    throw new EnvironmentError(
      `${source} names ${program}, which does not run as Python 3.10 or newer. Correct the path, or name a newer Python.`,
    );
  if (torch && !python.torch) {
    throw new EnvironmentError(
      `${source} names ${program}, which has no PyTorch. Run: ${program} -m pip install -r ${requirementsFile()}`,
    );
  }
  return python;
}

async function pythonOnPath(): Promise<Python | undefined> {
  const first = await probe("python3", "PATH");
  if (first?.torch) return first;
  const second = await probe("python", "PATH");
  return second?.torch ? second : (first ?? second);
}

async function probe(program: string, source: Python["source"]): Promise<Python | undefined> {
  const { failed, stdout } = await execa(program, ["-c", PROBE], { reject: false, stdin: "ignore" });
  const answer = failed ? undefined : stdout.split("\n").find((line) => line.startsWith('{"version"'));
  const { recent, version, torch } = JSON.parse(answer ?? "{}") as Python & { recent?: boolean };
  return recent ? { program, source, version, torch } : undefined;
}

async function step(program: string, args: string[], dialog: Dialog): Promise<void> {
  const child = execa(program, args, { all: true, env: { PYTHONUNBUFFERED: "1" }, reject: false, stdin: "ignore" });
  const progress = new SetUpProgress(dialog);
  try {
    for await (const line of child.iterable({ from: "all" })) progress.show(line);
  } finally {
    progress.end();
  }
  const { failed, all } = await child;
  if (!failed) return;
  throw new EnvironmentError(
    `${program} ${args.join(" ")} failed:\n${all.split("\n").slice(-15).join("\n")}\n` +
      "Fix that and run `recipe setup`, or name a Python that has PyTorch in RECIPE_PYTHON.",
  );
}

/** Two first runs at once would otherwise each clear the environment that the other is filling. */
function lockSetUp(dialog: Dialog): Promise<() => Promise<void>> {
  makeFolder(cacheDir());
  // Not `python.lock`: earlier versions kept a file in that folder, which the library could not remove.
  return holdLock(`${environmentDir()}.setting-up`, STALE_LOCK_MILLISECONDS, "set-up", dialog);
}
