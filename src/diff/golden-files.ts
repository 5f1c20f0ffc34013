import { existsSync, readdirSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { isRecipeError, UsageError } from "../base/errors.ts";
import { makeFolder } from "../base/make-folder.ts";
import { offer } from "../base/suggest.ts";
import type { Library } from "../recipe/load/load.ts";
import { goldenText, parseGolden, readGoldenText } from "./golden.ts";
import { compareVariants, type Report } from "./report.ts";
import { compileVariants, isCalled, NO_RECIPES, ownRecipes, type Variant } from "./variants.ts";

const FOLDER = "snapshots";

/** A project's golden plans beside what its recipes compile to now. Files are named relative to the project. */
export interface GoldenFiles {
  project: string;
  stored: Map<string, string>;
  current: Map<string, Variant>;
}

/** `names` picks recipes. With none, it takes all, and the golden plans of recipes that are gone. */
export async function openGoldenFiles(
  project: string,
  names: readonly string[],
  library: Library,
): Promise<GoldenFiles> {
  const all = ownRecipes(project);
  const picked = names.flatMap((name) => {
    const found = all.filter((recipe) => isCalled(recipe, name));
    const known = all.map((recipe) => recipe.name);
    if (found.length === 0) throw new UsageError(`the project has no recipe ${name}. ${offer(name, known)}`);
    return found;
  });
  const variants = await compileVariants(names.length > 0 ? picked : all, { library, project });
  const stored = new Map<string, string>();
  // A recipe of its own may have a dot in its name too.
  const isOfStage = (file: string, name: string): boolean =>
    mayBeStageOf(file, name) && !all.some((recipe) => belongsTo(file, recipe.name));
  for (const file of yamlFiles(project)) {
    const isPicked = names.length === 0 || picked.some(({ name }) => belongsTo(file, name) || isOfStage(file, name));
    const text = isPicked ? readGoldenText(join(project, file)) : undefined;
    if (text !== undefined) stored.set(file, text);
  }
  if (variants.length + stored.size === 0) throw new UsageError(NO_RECIPES);
  return { project, stored, current: new Map(variants.map((variant) => [fileOf(variant), variant])) };
}

export function checkGoldenFiles({ stored, current }: GoldenFiles): Report {
  const golden = [...stored].map(([file, text]) => {
    const variant = current.get(file);
    try {
      // Writing YAML is much faster than parsing it, and most files have not changed.
      return variant && goldenText(variant) === text ? variant : parseGolden(text, file);
    } catch (error) {
      throw isRecipeError(error) ? new UsageError(`${error.message} \`recipe snapshot\` writes it again.`) : error;
    }
  });
  return { before: FOLDER, after: "recipes", ...compareVariants(golden, [...current.values()]) };
}

export interface Written {
  written: string[];
  removed: string[];
  unchanged: number;
  /** Those that need a further choice to compile, as is common in a Hydra tree, and are recorded so. */
  recordedBroken: Variant[];
  /** Those that do not compile, and whose golden plans were left as they were. */
  refused: Variant[];
}

export function writeGoldenFiles({ project, stored, current }: GoldenFiles): Written {
  const result: Written = { written: [], removed: [], unchanged: 0, recordedBroken: [], refused: [] };
  const working = new Set([...current.values()].flatMap(({ side, recipe }) => (side ? [recipe] : [])));
  const broken = [...current.values()].filter(({ recipe, option }) => option === undefined && !working.has(recipe));
  const isKept = (file: string) =>
    broken.some(({ recipe }) => belongsTo(file, recipe) || (!current.has(file) && mayBeStageOf(file, recipe)));
  result.refused.push(...broken);
  const stale = [...stored.keys()].filter((file) => !current.has(file) && !isKept(file));
  // First, since on macOS a renamed recipe's old file and its new one may be the same.
  for (const file of stale) {
    rmSync(join(project, file));
    result.removed.push(file);
    const folder = dirname(join(project, file));
    if (readdirSync(folder).length === 0) rmdirSync(folder);
  }
  for (const [file, variant] of current) {
    if (isKept(file)) continue;
    const [path, text] = [join(project, file), goldenText(variant)];
    if (stored.get(file) === text) result.unchanged++;
    else if (!variant.side && stored.has(file)) result.refused.push(variant);
    else if (!stored.has(file) && existsSync(path)) {
      throw new UsageError(`${file} is not a golden plan, and is in the way of one. Move it.`);
    } else {
      makeFolder(dirname(path));
      writeFileSync(path, text);
      result.written.push(file);
      if (!variant.side) result.recordedBroken.push(variant);
    }
  }
  return result;
}

/** `snapshots/NAME.yaml`, or `snapshots/NAME/GROUP=OPTION.yaml`. */
export function fileOf({ recipe, option }: Pick<Variant, "recipe" | "option">): string {
  const choice = option
    ?.replace(/='(.*)'$/s, "=$1")
    .replaceAll("/", ".")
    .replace(/[^\p{L}\p{N}_.@=-]/gu, encodeURIComponent);
  return join(FOLDER, choice === undefined ? `${recipe}.yaml` : `${recipe}/${choice}.yaml`);
}

function belongsTo(file: string, recipe: string): boolean {
  return file === fileOf({ recipe }) || (dirname(file) === join(FOLDER, recipe) && file.includes("="));
}

function mayBeStageOf(file: string, pipeline: string): boolean {
  return file.replace(/\.[\w-]+\.yaml$/, ".yaml") === fileOf({ recipe: pipeline });
}

function yamlFiles(project: string): string[] {
  const folder = join(project, FOLDER);
  const entries = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: "utf8" }) : [];
  return entries
    .filter((name) => name.endsWith(".yaml"))
    .map((name) => relative(project, join(folder, name)))
    .sort();
}
