import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, join, relative, resolve } from "node:path";
import { UsageError } from "../config/errors.ts";
import { offer } from "../config/suggest.ts";
import { packageDir } from "./places.ts";

export interface RecipeFile {
  /** The file's name, or its path within `recipes/` if another has the same. */
  name: string;
  file: string;
  shipped: boolean;
}

/** The project's recipes, then the shipped ones that they do not hide. Modules with no default export are helpers. */
export function listRecipes(project: string): RecipeFile[] {
  const own = recipesIn(join(project, "recipes"), false);
  const shipped = recipesIn(join(packageDir(), "recipes"), true);
  return [...own, ...shipped.filter(({ name }) => !own.some((recipe) => recipe.name === name))];
}

/** The file that a name or a path stands for. */
export function findRecipe(name: string, project: string, cwd: string): RecipeFile {
  if (/\.(m?[jt]s|ya?ml)$/i.test(name)) {
    const file = resolve(cwd, name);
    if (!statSync(file, { throwIfNoEntry: false })?.isFile()) throw new UsageError(`there is no file ${name}`);
    return {
      name: basename(file).replace(/\.\w+$/, ""),
      file,
      shipped: file.startsWith(join(packageDir(), "recipes/")),
    };
  }
  for (const [root, shipped] of [
    [project, false],
    [packageDir(), true],
  ] as const) {
    const folder = join(root, "recipes");
    const direct = join(folder, `${name}.ts`);
    if (existsSync(direct)) return { name, file: direct, shipped };
    const [file, ...others] = modulesIn(folder).filter((path) => path.endsWith(`/${name}.ts`));
    if (others.length > 0) {
      const names = [file as string, ...others].map((path) => relative(folder, path).slice(0, -3));
      throw new UsageError(`several recipes are named ${name}. Choose from ${names.join(", ")}.`);
    }
    if (file) return { name, file, shipped };
  }
  const advice = name.includes("=") ? "The recipe comes before its overrides." : "";
  const known = listRecipes(project).map((recipe) => recipe.name);
  throw new UsageError(`there is no recipe ${name} in ${join(project, "recipes")}. ${advice || offer(name, known)}`);
}

function recipesIn(folder: string, shipped: boolean): RecipeFile[] {
  const modules = modulesIn(folder);
  const counts = new Map<string, number>();
  for (const file of modules) counts.set(basename(file), (counts.get(basename(file)) ?? 0) + 1);
  const hasDefault = (file: string) =>
    /^\s*export\s+(default\b|\{[^}]*\bdefault\b)|;\s*export default\b/m.test(readFileSync(file, "utf8"));
  return modules.filter(hasDefault).map((file) => {
    const name = counts.get(basename(file)) === 1 ? basename(file) : relative(folder, file);
    return { name: name.slice(0, -3), file, shipped };
  });
}

function modulesIn(folder: string): string[] {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return [];
  const entries = readdirSync(folder, { withFileTypes: true }).filter(({ name }) => !/^\.|^node_modules$/.test(name));
  const files = entries.flatMap((entry) => {
    const path = join(folder, entry.name);
    return entry.isDirectory() ? modulesIn(path) : /(?<!\.d|\.test)\.ts$/.test(entry.name) ? [path] : [];
  });
  return files.sort();
}
