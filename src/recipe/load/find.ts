import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, join, relative, resolve } from "node:path";
import { UsageError } from "../../base/errors.ts";
import { packageDir } from "../../base/install-paths.ts";
import { offer } from "../../base/suggest.ts";
import { kindOf } from "../../config/hydra/files.ts";
import { YAML_EXTENSION } from "../../config/yaml/read.ts";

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

/** Whether a name stands for a Hydra program, which needs no recipe file. */
export function isProgramName(name: string): boolean {
  return name.endsWith(".py");
}

/** Whether a name is that of a file: a recipe's, a config's or a Hydra program's. */
export function isFileName(name: string): boolean {
  return /\.(m?[jt]s|ya?ml|json|toml)$/i.test(name) || isProgramName(name);
}

/** The file that a name or a path stands for. */
export function findRecipe(name: string, project: string, cwd: string): RecipeFile {
  if (isFileName(name)) {
    const file = resolve(cwd, name);
    if (kindOf(file) !== "file") throw new UsageError(`there is no file ${name}`);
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
  const advice = name.includes("=") ? "The recipe comes before its overrides." : fileAdvice(name, cwd);
  const known = listRecipes(project).map((recipe) => recipe.name);
  throw new UsageError(`there is no recipe ${name} in ${join(project, "recipes")}. ${advice ?? offer(name, known)}`);
}

/** Hydra names a primary file by its folder, or without its extension. */
function fileAdvice(name: string, cwd: string): string | undefined {
  const path = resolve(cwd, name);
  const inFolder = kindOf(path) === "folder" ? readdirSync(path).filter((file) => YAML_EXTENSION.test(file)) : [];
  const extensions = [".ts", ".yaml", ".yml", ".json", ".toml", ".py"].filter((extension) =>
    existsSync(path + extension),
  );
  const files = [...extensions.map((extension) => name + extension), ...inFolder.map((file) => join(name, file))];
  return files.length > 0 ? `Did you mean the file ${files.slice(0, 5).join(" or ")}?` : undefined;
}

function recipesIn(folder: string, shipped: boolean): RecipeFile[] {
  const modules = modulesIn(folder);
  const counts = new Map<string, number>();
  for (const file of modules) counts.set(basename(file), (counts.get(basename(file)) ?? 0) + 1);
  const hasDefault = (file: string) =>
    /^\s*export\s+(default\b|\{[^}]*\bdefault\b)|;\s*export default\b/m.test(readFileSync(file, "utf8"));
  const recipes = modules.filter(hasDefault).map((file) => {
    const name = counts.get(basename(file)) === 1 ? basename(file) : relative(folder, file);
    return { name: name.slice(0, -3), file, shipped };
  });
  return recipes.sort((a, b) => (a.name < b.name ? -1 : 1));
}

function modulesIn(folder: string): string[] {
  if (kindOf(folder) !== "folder") return [];
  const entries = readdirSync(folder, { withFileTypes: true }).filter(({ name }) => !/^\.|^node_modules$/.test(name));
  const files = entries.flatMap((entry) => {
    const path = join(folder, entry.name);
    return entry.isDirectory() ? modulesIn(path) : /(?<!\.d|\.test)\.ts$/.test(entry.name) ? [path] : [];
  });
  return files.sort();
}
