import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, posix, relative, resolve } from "node:path";
import { UsageError } from "../../base/errors.ts";
import { compile } from "../../compile/compile.ts";
import { resolverNames } from "../../config/reference/resolvers.ts";
import { hydraRecipe } from "../../recipe/hydra-recipe.ts";
import { definitionOf, recipeFrom } from "../../recipe/recipe.ts";
import { bracketed, docComment, scalarText } from "../source-text.ts";
import { launcherOptionsFor } from "./launcher-options.ts";

/** An existing Hydra application. Paths start at the current folder, or else at the project. */
export interface HydraApp {
  /** The primary file or its folder. Without it, the program's `@hydra.main` says where it is. */
  config?: string;
  script?: string;
  module?: string;
  name?: string;
}

/** The recipe of a Hydra application in `project`. A tree that cannot be composed is refused. */
export function hydraRecipeFile(project: string, app: HydraApp): { files: Record<string, string>; next: string } {
  const { module } = app;
  const found = (path?: string) => (path === undefined || existsSync(path) ? path : resolve(project, path));
  const scriptFile = found(app.script);
  const script = scriptFile && within(project, scriptFile);
  const program = script ? join(project, script) : module && moduleFile(project, module);
  const config = within(project, primaryFile(found(app.config), program));
  const runs = script ?? module;
  const name = app.name ?? (script ? basename(script, ".py") : (module?.split(".").at(-1) ?? stem(config)));
  if (/^\.|\/|^$/.test(name)) throw new UsageError(`${name} cannot be a recipe's name. Give another with --name.`);

  const source = { name, file: join(project, "recipes", `${name}.ts`), project, shipped: false, inputs: [] };
  const stored = program ? storedIn(program) : [];
  const recipe = recipeFrom({ ...definitionOf(hydraRecipe({ config, config_store: stored })), source });
  const plan = compile(recipe, [], { allowMissing: true });
  // A program resolves for itself whatever is left. Without one, each resolver must be named.
  const texts = runs ? [] : yamlTextsIn(dirname(join(project, config)));
  const resolvers = resolversUsedIn(texts);
  const launcher = launcherOptionsFor(plan.config);
  const launcherLines = Object.entries(launcher).map(([key, value]) => `${key}: ${scalarText(value)}`);
  const options = [
    ...Object.entries({ config, script, module }).flatMap(([key, value]) =>
      value ? `${key}: ${scalarText(value)}` : [],
    ),
    ...Object.entries({ resolvers, config_store: stored }).flatMap(([key, names]) =>
      names.length > 0 ? `${key}: ${bracketed("[", names.map(scalarText), "]", 100)}` : [],
    ),
    ...(Object.keys(launcher).length > 0 ? [`launcher: ${bracketed("{", launcherLines, "}", 100)}`] : []),
  ];
  const doc = runs ? `Runs ${runs} on the Hydra tree of ${config}.` : `The Hydra tree of ${config}, to plan and diff.`;
  const call = bracketed("hydraRecipe({", options, "})", 0);
  const text = `import { hydraRecipe } from "recipe-run";\n\n${docComment(doc)}export default ${call};\n`;
  if (existsSync(source.file) && readFileSync(source.file, "utf8") !== text) {
    throw new UsageError(`${relative(".", source.file)} exists. Give this recipe another name with --name.`);
  }
  const isOpen = texts.some((yaml) => /:\s*["']?\?\?\?/.test(yaml));
  const next = runs ? `run ${name}` : `plan ${name}${isOpen ? " --allow-missing" : ""}`;
  return { files: { [`recipes/${name}.ts`]: text }, next };
}

/** A path relative to the project, which is all that travels with a run. */
function within(project: string, path: string): string {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile())
    throw new UsageError(`there is no file ${relative(".", path)}.`);
  const inside = relative(project, resolve(path));
  if (inside.startsWith("../")) throw new UsageError(`${path} is outside the project, ${project}. Start higher up.`);
  return inside;
}

function moduleFile(project: string, module: string): string | undefined {
  const path = module.replaceAll(".", "/");
  const candidates = [`${path}.py`, `${path}/__main__.py`, `src/${path}.py`];
  return candidates.map((file) => join(project, file)).find((file) => existsSync(file));
}

function primaryFile(given: string | undefined, program: string | undefined): string {
  if (given !== undefined && !statSync(given, { throwIfNoEntry: false })?.isDirectory()) return given;
  const declared = program ? declaredIn(program) : {};
  const folder = given ?? declared.folder;
  if (folder === undefined || !existsSync(folder)) {
    throw new UsageError("cannot tell where the Hydra tree is. Name its primary file: --config conf/config.yaml");
  }
  const files = readdirSync(folder).filter((file) => /\.ya?ml$/.test(file));
  const primary = files.find((file) => stem(file) === stem(declared.name ?? "config"));
  const file = primary ?? (files.length === 1 && !declared.name ? files[0] : undefined);
  if (file) return join(folder, file);
  const held = files.length > 0 ? `holds ${files.join(", ")}` : "holds no YAML file";
  throw new UsageError(`${relative(".", folder) || "."} ${held}. Name the primary file with --config.`);
}

/** What `@hydra.main` says in plain text, by keyword or by position. */
function declaredIn(program: string): { folder?: string; name?: string } {
  const args = /^\s*@hydra\.main\((.*?)\)\s*^\s*(?:@|def |async )/ms.exec(readFileSync(program, "utf8"))?.[1] ?? "";
  const byPosition = /^\s*["']([^"']*)["'](?:\s*,\s*["']([^"']*)["'])?/.exec(args);
  const path = keywordIn(args, "config_path") ?? byPosition?.[1];
  return {
    folder: path === undefined ? undefined : resolve(dirname(program), path),
    name: keywordIn(args, "config_name") ?? byPosition?.[2],
  };
}

/** The names that the program's own file gives to `ConfigStore.store`, each with its group. */
function storedIn(program: string): string[] {
  const calls = [...readFileSync(program, "utf8").matchAll(/\.store\(((?:[^()]|\([^()]*\))*)\)/g)];
  return calls.flatMap(([, args = ""]) => {
    const name = keywordIn(args, "name") ?? /^\s*["']([^"']*)["']/.exec(args)?.[1];
    return name === undefined ? [] : posix.join(keywordIn(args, "group") ?? "", name);
  });
}

function keywordIn(args: string, key: string): string | undefined {
  return new RegExp(`\\b${key}\\s*=\\s*["']([^"']*)["']`).exec(args)?.[1];
}

/** Without comments. */
function yamlTextsIn(folder: string): string[] {
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((file) => /\.ya?ml$/.test(file));
  return files.map((file) => readFileSync(join(folder, file), "utf8").replace(/(^|\s)#.*/g, ""));
}

function resolversUsedIn(texts: string[]): string[] {
  const names = texts.flatMap((text) => [...text.matchAll(/\$\{\s*([\w.-]+)\s*:/g)].map(([, name]) => name as string));
  return [...new Set(names)].filter((name) => name === "hydra" || !resolverNames.includes(name)).sort();
}

function stem(file: string): string {
  return basename(file).replace(/\.ya?ml$/, "");
}
