import { readFileSync, realpathSync } from "node:fs";
import { dirname, resolve, sep } from "node:path";
import { pathToFileURL } from "node:url";
import { unlessAbandoned } from "../../base/abandoned.ts";
import { isRecipeError, messageOf, UsageError } from "../../base/errors.ts";
import { importModule } from "../../base/import-module.ts";
import { composerOf } from "../../compile/composer.ts";
import { DATA_EXTENSION, readDataFile } from "../../config/formats/data-file.ts";
import { YAML_EXTENSION } from "../../config/yaml/read.ts";
import { findProject } from "../../project/project.ts";
import { excerpt, originName, placeIn, registerBundle } from "../origins/call-site.ts";
import { isPipeline, loadedPipeline, type Pipeline, recipeIn } from "../pipeline.ts";
import { definitionOf, isRecipe, recipeFrom, type Source } from "../recipe.ts";
import type { Recipe } from "../types.ts";
import { bundleOf, MODULES_KEY, type Modules } from "./bundle-cache.ts";
import { findRecipe, isProgramName } from "./find.ts";
import { withAdvice } from "./python-habits.ts";

/** The exports of `recipe-run`, which recipes import. */
export interface Library {
  z: object;
}

export interface LoadOptions {
  /** A function spares a YAML file the time that loading the library takes. */
  library: Library | (() => Promise<Library>);
  cwd?: string | undefined;
  /** In place of the project around `cwd`: an unpacked snapshot, or another commit. */
  project?: string | undefined;
  /** Says that the project is a temporary folder, of which the cache should keep no record. */
  transient?: boolean | undefined;
  /** The stage to take, if the file exports a pipeline. */
  stage?: string | undefined;
  /** The file's bundle, if it was built elsewhere. A cluster has no esbuild. */
  built?: string | undefined;
}

/** Loads a recipe by its name, or from a recipe's or a config's file. */
export async function loadRecipe(name: string, options: LoadOptions): Promise<Recipe> {
  return recipeIn(await loadExport(name, options), options.stage, name);
}

/** The same, where the file may also hold a pipeline. Several loads at once share one build. */
export async function loadExport(name: string, options: LoadOptions): Promise<Recipe | Pipeline> {
  const cwd = resolve(options.cwd ?? options.project ?? ".");
  const here = realpathSync(options.project ?? findProject(cwd).dir);
  const found = findRecipe(name, here, cwd);
  if (isProgramName(name))
    throw new UsageError(`this needs a recipe. \`recipe init ${name}\` writes one for this program.`);
  const file = realpathSync(found.file);
  const around = options.project || found.shipped ? { dir: here, hasProjectRoot: true } : findProject(dirname(file));
  const project = around.hasProjectRoot ? around.dir : here;
  // Outside a project, origins depend on the file alone, so that the plan is the same from any folder.
  const root = around.hasProjectRoot ? around.dir : looseRoot(file);
  const source: Source = { ...found, file, project, inputs: [file] };
  if (YAML_EXTENSION.test(file)) {
    return recipeFrom({ given: {}, hydra: { config: file }, site: { stack: "" }, layers: [], source, root });
  }
  if (DATA_EXTENSION.test(file)) {
    const data = await readDataFile(file, originName(file, root));
    return recipeFrom({ given: {}, data, site: { stack: "" }, layers: [], source: { ...source, inputs: [] }, root });
  }
  const library = typeof options.library === "function" ? await options.library() : options.library;
  const bundle = options.built
    ? { file: options.built, inputs: { [file]: "" } }
    : await bundleOf({ file, root, modules: modulesOf(library), transient: options.transient });
  const exported = await importBundle(bundle.file, library, originName(file, root));
  const built = { ...source, inputs: Object.keys(bundle.inputs), bundle: bundle.file };
  if (isPipeline(exported)) return loadedPipeline(exported, built, root);
  return recipeFrom({ ...definitionOf(exported), source: built, root });
}

/** Where a loaded recipe came from. The files of a Hydra tree count as inputs once a compilation has read them. */
export function sourceOf(recipe: Recipe): Source | undefined {
  const definition = definitionOf(recipe);
  const { source } = definition;
  const read = composerOf(definition).tree?.files.read ?? [];
  return source && { ...source, inputs: [...new Set([...source.inputs, ...read])] };
}

/** Runs a built recipe, which needs neither its sources nor esbuild. `name` is how messages call it. */
export async function importBundle(file: string, library: Library, name = file): Promise<Recipe | Pipeline> {
  const path = realpathSync(file);
  const code = readFileSync(path, "latin1");
  registerBundle(path, JSON.parse(Buffer.from(code.slice(code.lastIndexOf("base64,") + 7), "base64").toString()));
  Reflect.set(globalThis, Symbol.for(MODULES_KEY), modulesOf(library));
  const loading = importModule(pathToFileURL(path).href);
  const module = await unlessAbandoned(loading, () => "it awaits something that never comes").catch(
    (error: unknown) => {
      if (isRecipeError(error)) throw error;
      const place = placeIn((error as Error | undefined)?.stack ?? "");
      const thrown =
        error instanceof Error && error.name !== "Error" ? `${error.name}: ${error.message}` : messageOf(error);
      const line = place && excerpt(place.text.split(/\r?\n/)[place.line - 1] ?? "", place.line, place.column);
      throw new UsageError(
        place ? `${place.file}:${place.line}: ${withAdvice(thrown, "")}\n${line}` : `${name}: ${thrown}`,
        {
          cause: error,
        },
      );
    },
  );
  if (isRecipe(module.default) || isPipeline(module.default)) return module.default;
  throw new UsageError(`${name} does not export a recipe. End it with: export default defineRecipe({ ... });`);
}

function modulesOf(library: Library): Modules {
  return { "recipe-run": library, zod: library.z };
}

function looseRoot(file: string): string {
  const folder = YAML_EXTENSION.test(file) || DATA_EXTENSION.test(file) ? -1 : file.lastIndexOf(`${sep}recipes${sep}`);
  return folder > 0 ? file.slice(0, folder) : dirname(file);
}
