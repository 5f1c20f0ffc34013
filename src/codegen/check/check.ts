import { existsSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";
import { type Dialog, silentDialog } from "../../base/dialog.ts";
import { isRecipeError, UsageError } from "../../base/errors.ts";
import { ConfigStore } from "../../config/hydra/store.ts";
import { findRecipe, listRecipes } from "../../recipe/load/find.ts";
import type { Library } from "../../recipe/load/load.ts";
import { stalenessOf } from "../program/freshness.ts";
import { compileAll } from "./compile-all.ts";
import { type Finding, findingsOf } from "./finding.ts";

export interface CheckRequest {
  project: string;
  /** Recipes by name or path. With none, all of the project's. */
  names: readonly string[];
  library: Library;
  allowMissing: boolean;
  /** The project's files that `recipe bind --hydra` wrote, as absolute paths. */
  bound?: readonly string[];
  dialog?: Dialog;
}

export interface CheckReport {
  recipes: { name: string; file: string; options: string[] }[];
  /** By file and line. */
  problems: Finding[];
}

/** Type-checks recipes, and compiles each as it stands and with each option of its groups. */
export async function checkProject(request: CheckRequest): Promise<CheckReport> {
  const { project, names, library, allowMissing, bound = [], dialog = silentDialog } = request;
  const found =
    names.length > 0
      ? names.map((name) => findRecipe(name, project, process.cwd()))
      : listRecipes(project).filter(({ shipped }) => !shipped);
  if (found.length === 0 && bound.length === 0) {
    throw new UsageError(`there are no recipes to check in ${join(project, "recipes")}. \`recipe init\` writes one.`);
  }
  const compiled = await Promise.all(found.map((one) => compileAll(one, { project, library, allowMissing })));
  const sources = [...found.map(({ file }) => file), ...(names.length > 0 ? [] : sourcesOf(project))];
  const typed = sources.filter((file) => /\.m?ts$/.test(file));
  const mistyped = typed.length > 0 ? await typeProblems(project, typed) : [];

  const stale: Finding[] = [];
  for (const file of new Set([...bound, ...compiled.flatMap(({ store }) => store?.file ?? [])])) {
    stale.push(...(await boundProblems(file, project, dialog)));
  }

  const problems = new Map<string, Finding>();
  const all = [
    ...compiled.flatMap(({ findings }) => findings),
    ...mistyped.map((one) => ({ ...one, plans: [] })),
    ...stale,
  ];
  // A mistake in a file that several recipes share is one problem.
  for (const finding of all) {
    const key = [finding.file, finding.line, finding.message].join("\n");
    problems.set(key, { ...finding, plans: [...(problems.get(key)?.plans ?? []), ...finding.plans] });
  }
  return {
    recipes: found.map(({ name, file }, index) => ({
      name,
      file: relative(project, file),
      options: compiled[index]?.options ?? [],
    })),
    problems: [...problems.values()].sort((a, b) => a.file.localeCompare(b.file, "en") || a.line - b.line),
  };
}

async function boundProblems(file: string, project: string, dialog: Dialog): Promise<Finding[]> {
  const place = { file: relative(project, file), line: 1 };
  try {
    const message = await stalenessOf(new ConfigStore(file, place.file), project, dialog);
    return message === undefined ? [] : [{ ...place, message, plans: [] }];
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    return findingsOf(error, place, []);
  }
}

async function typeProblems(project: string, files: string[]) {
  const { TypeChecker } = await import("../type-checker.ts");
  return new TypeChecker(project).checkFiles(files);
}

/** The helpers in recipes/ too, even those that nothing imports yet. */
function sourcesOf(project: string): string[] {
  const folder = join(project, "recipes");
  const files = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: "utf8" }) : [];
  return files.filter((file) => !/(^|\/)(\.|node_modules\/)|\.test\.ts$/.test(file)).map((file) => join(folder, file));
}
