import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, posix, relative, resolve } from "node:path";
import { isRecipeError, UsageError } from "../../base/errors.ts";
import { compile } from "../../compile/compile.ts";
import { composerOf } from "../../compile/composer.ts";
import { kindOf } from "../../config/hydra/files.ts";
import { resolverNames } from "../../config/reference/resolvers.ts";
import { primaryName } from "../../recipe/hydra-recipe.ts";
import { type Definition, recipeFrom } from "../../recipe/recipe.ts";
import { type Primary, primariesOf, primaryAt, primaryNamesIn } from "../program/primary.ts";
import { moduleProgram, type Program, programName, scriptProgram, within } from "../program/program.ts";
import { definitionText, programDefinition, treeDefinition } from "../program/program-recipe.ts";
import { readPython } from "../program/python-text.ts";
import { docComment } from "../source-text.ts";
import { launcherOptionsFor } from "./launcher-options.ts";

/** An existing Hydra application. Paths start at the current folder, or else at the project. */
export interface HydraApp {
  /** The primary file or its folder. Without it, the program's `@hydra.main` says where it is. */
  config?: string;
  configName?: string;
  script?: string;
  module?: string;
  name?: string;
}

export interface Written {
  files: Record<string, string>;
  next: string;
  /** Why some of a tree's primary configs got no recipe. */
  skipped?: string[];
}

/** The recipes of a Hydra application in `project`, one for each primary config that it may be meant for. */
export function hydraRecipeFiles(project: string, app: HydraApp): Written {
  const program = programOf(project, app);
  const primaries = primariesFor(project, app, program);
  const prefix = app.name ?? (program && programName(program));
  const [only] = primaries as [Primary];
  if (primaries.length === 1) return recipeFile(project, prefix ?? primaryName(only), only, program);

  const written: Written[] = [];
  const skipped: string[] = [];
  for (const primary of primaries) {
    const name = [prefix, primaryName(primary)].filter(Boolean).join("_");
    try {
      written.push(recipeFile(project, name, primary, program));
    } catch (error) {
      if (!isRecipeError(error)) throw error;
      skipped.push(`${primary.config} got no recipe: ${error.message}`);
    }
  }
  if (!written[0]) throw new UsageError(skipped.join("\n"));
  return { files: Object.assign({}, ...written.map(({ files }) => files)), next: written[0].next, skipped };
}

export function programOf(project: string, { script, module }: HydraApp): Program | undefined {
  if (script !== undefined) return scriptProgram(project, located(project, script));
  return module === undefined ? undefined : moduleProgram(project, module);
}

function located(project: string, path: string): string {
  return existsSync(path) ? resolve(path) : resolve(project, path);
}

function primariesFor(project: string, { config, configName }: HydraApp, program: Program | undefined): Primary[] {
  const given = config === undefined ? undefined : located(project, config);
  if (given !== undefined && kindOf(given) === undefined) throw new UsageError(`there is no file ${config}.`);
  if (given !== undefined && kindOf(given) === "file") {
    return [configName ? primaryAt(project, dirname(given), configName) : { config: within(project, given) }];
  }
  if (program) return primariesOf(program, { folder: given, name: configName });
  const folder = given as string;
  const all = configName ? [configName] : primaryNamesIn(folder);
  if (all.length === 0) throw new UsageError(`${config} holds no YAML file. Name the primary file with --config.`);
  return (all.includes("config") ? ["config"] : all).map((name) => primaryAt(project, folder, name));
}

/** A tree that cannot be composed is refused. */
function recipeFile(project: string, name: string, primary: Primary, program: Program | undefined): Written {
  if (/^\.|\/|^$/.test(name)) throw new UsageError(`${name} cannot be a recipe's name. Give another with --name.`);
  const source = { name, file: join(project, "recipes", `${name}.ts`), project, shipped: false, inputs: [] };
  // A program resolves for itself whatever is left. Without one, each resolver must be named.
  const folder = program ? undefined : composerOf(treeDefinition(primary, source)).tree?.files.folders[0];
  const texts = folder === undefined ? [] : yamlTextsIn(folder);
  const [resolvers, stored] = [resolversUsedIn(texts), program?.file ? storedIn(program.file) : []];
  const tree = {
    ...primary,
    ...(resolvers.length > 0 && { resolvers }),
    ...(stored.length > 0 && { config_store: stored }),
  };
  let definition: Definition = program ? programDefinition(program, tree, source) : treeDefinition(tree, source);
  const plan = compile(recipeFrom(definition), [], { allowMissing: true });
  if (!program) definition = { ...definition, given: { launcher: launcherOptionsFor(plan.config) } };

  const { call, imports } = definitionText(definition);
  const runs = program?.target.script ?? program?.target.module;
  const config = primary.config_name === undefined ? `the Hydra tree of ${primary.config}` : "its Hydra config";
  const doc = runs ? `Runs ${runs} on ${config}.` : `The Hydra tree of ${primary.config}, to plan and diff.`;
  const text = `import { ${imports.join(", ")} } from "recipe-run";\n\n${docComment(doc)}export default ${call};\n`;
  if (existsSync(source.file) && readFileSync(source.file, "utf8") !== text) {
    throw new UsageError(`${relative(".", source.file)} exists. Give this recipe another name with --name.`);
  }
  const isOpen = texts.some((yaml) => /:\s*["']?\?\?\?/.test(yaml));
  const next = runs ? `run ${name}` : `plan ${name}${isOpen ? " --allow-missing" : ""}`;
  return { files: { [`recipes/${name}.ts`]: text }, next };
}

/** The names that the program's own file gives to `ConfigStore.store`, which must do where it cannot be bound. */
function storedIn(program: string): string[] {
  const calls = [...readPython(program).matchAll(/\.store\(((?:[^()]|\([^()]*\))*)\)/g)];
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
