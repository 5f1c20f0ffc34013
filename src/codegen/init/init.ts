import { existsSync, lstatSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import type { Dialog } from "../../base/dialog.ts";
import { UsageError } from "../../base/errors.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { YAML_EXTENSION } from "../../config/yaml/read.ts";
import { listRecipes } from "../../recipe/load/find.ts";
import { boundFileOf } from "../program/bound-file.ts";
import { bindForLaunch } from "../program/freshness.ts";
import { typeOptions } from "../type-options.ts";
import { type HydraApp, hydraRecipeFiles, programOf, type Written } from "./hydra.ts";
import { GITIGNORE, SETTINGS, STARTER } from "./starter.ts";

/** Holds this machine's paths, so git ignores it and each `recipe init` writes it afresh. */
const LOCAL_TYPES = ".recipe/tsconfig.json";

export interface Initialized {
  /** Relative to the project. */
  written: string[];
  kept: string[];
  /** The arguments of a first command to try. */
  next: string;
  /** Why some of a tree's primary configs got no recipe. */
  skipped?: string[] | undefined;
}

/** Makes `dir` a project, and leaves every file that the user has there as it is. */
export function initProject(dir: string, app?: HydraApp): Initialized {
  if (statSync(dir, { throwIfNoEntry: false })?.isDirectory() === false) {
    throw new UsageError(`${dir} is a file. For a Hydra application, write: recipe init --config FILE --script FILE`);
  }
  const { files, next, skipped } = app ? hydraRecipeFiles(dir, app) : starterFor(dir);
  const wanted = Object.entries({ "recipe.yaml": SETTINGS, ".gitignore": GITIGNORE, ...files, ...tsconfigFor(dir) });
  const isThere = (name: string) => lstatSync(join(dir, name), { throwIfNoEntry: false }) !== undefined;
  const kept = wanted.map(([name]) => name).filter(isThere);
  const fresh = wanted.filter(([name]) => !kept.includes(name));
  const local = { [LOCAL_TYPES]: json({ compilerOptions: typeOptions() }), ".recipe/.gitignore": "*\n" };
  for (const [name, text] of [...fresh, ...Object.entries(local)]) {
    makeFolder(dirname(join(dir, name)));
    writeFileSync(join(dir, name), text);
  }
  return { written: [...fresh.map(([name]) => name), LOCAL_TYPES], kept, next, skipped };
}

/** As `initProject`, for a Hydra application. A program that registers configs, or hides its tree, is bound first. */
export async function initHydraProject(dir: string, app: HydraApp, dialog: Dialog): Promise<Initialized> {
  const program = programOf(dir, app);
  if (!program) return initProject(dir, app);
  const bound = boundFileOf(program);
  const existed = existsSync(bound);
  // The primary file stands for its name too.
  const name = app.configName ?? (YAML_EXTENSION.test(app.config ?? "") ? app.config : undefined);
  await bindForLaunch(program, { folder: app.config, name }, dialog, { announces: existed });
  try {
    const done = initProject(dir, app);
    return existed || !existsSync(bound) ? done : { ...done, written: [relative(dir, bound), ...done.written] };
  } catch (error) {
    if (!existed) rmSync(bound, { force: true });
    throw error;
  }
}

/** A project that has recipes, such as a fresh clone, needs only its editor types. */
function starterFor(dir: string): Written {
  if (listRecipes(dir).some(({ shipped }) => !shipped)) return { files: {}, next: "check" };
  // A hello of the user's own is not the one that the recipe is written for.
  const isTaken = ["hello.py", "hello", "recipes/hello.ts"].some((name) => existsSync(join(dir, name)));
  if (!isTaken) return { files: STARTER, next: "run hello" };
  return { files: { "recipes/llama.ts": STARTER["recipes/llama.ts"] }, next: "run llama" };
}

/** An editor takes the nearest tsconfig.json, so where the project's own is about other code, recipes/ gets one. */
function tsconfigFor(dir: string): Record<string, string> {
  const own = join(dir, "tsconfig.json");
  if (existsSync(own) && !readFileSync(own, "utf8").includes(LOCAL_TYPES)) {
    return { "recipes/tsconfig.json": json({ extends: `../${LOCAL_TYPES}`, include: ["."] }) };
  }
  return { "tsconfig.json": json({ extends: `./${LOCAL_TYPES}`, include: ["recipes", "callbacks"] }) };
}

function json(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}
