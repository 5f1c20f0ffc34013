import { existsSync, readdirSync, realpathSync, unlinkSync } from "node:fs";
import { join, relative, sep } from "node:path";
import type { CodeRecord } from "../../../schemas/code.ts";
import { scratchFolder, writingScratch } from "../../base/scratch.ts";
import { openRecipe } from "../../codegen/program/open-recipe.ts";
import { composerOf } from "../../compile/composer.ts";
import { kindOf } from "../../config/hydra/files.ts";
import { YAML_EXTENSION } from "../../config/yaml/read.ts";
import type { Workspace } from "../../project/settings.ts";
import { definitionOf } from "../../recipe/recipe.ts";
import type { Recipe } from "../../recipe/types.ts";
import { type Archive, recordedFiles } from "../code/archive.ts";
import { intactCode } from "../code/store.ts";
import { unpackCode } from "../code/unpack.ts";
import type { CallbackAccess } from "../judging/callback-code.ts";
import type { RunFolder } from "../store/folder.ts";

type Library = CallbackAccess["library"];

/** The recipe in a run's snapshot. Undefined if the run was launched from a stored plan. */
export async function recordedRecipe(
  run: RunFolder,
  projectDir: string,
  library: Library,
): Promise<Recipe | undefined> {
  const { source } = run.code();
  return source ? openUnpacked(unpack(intactCode(run), projectDir), source, library) : undefined;
}

/** Like `recordedRecipe`, for the code of the first attempt. Its tree has no configs but those that were recorded. */
export async function firstRecipe(run: RunFolder, projectDir: string, library: Library): Promise<Recipe | undefined> {
  const code = run.firstCode();
  if (!code.source) return undefined;
  const dir = unpack(code, projectDir);
  const recipe = await openUnpacked(dir, code.source, library);
  // A partial snapshot holds only the options that its run chose, so the others have to be today's.
  const later = code.partial ? [] : laterConfigs(recipe, code);
  for (const link of later) unlinkSync(link);
  // Opening may have read some of them already.
  return later.length > 0 ? openUnpacked(dir, code.source, library) : recipe;
}

function unpack(archive: Archive, projectDir: string): string {
  // It is kept, since a recipe may read its files as late as it is compiled.
  const dir = join(scratchFolder().dir, "project");
  writingScratch(() => unpackCode(archive, dir, projectDir));
  return dir;
}

async function openUnpacked(dir: string, source: NonNullable<CodeRecord["source"]>, library: Library): Promise<Recipe> {
  const options = { library, cwd: dir, project: dir, transient: true, primary: source.primary, stage: source.stage };
  const recipe = await openRecipe(join(dir, source.file), options);
  unpacked.set(recipe, realpathSync(dir));
  return recipe;
}

/** Unpacking links in what the project has gained since, which `glob(*)` or an optional default would then find. */
function laterConfigs(recipe: Recipe, archive: Archive): string[] {
  const root = unpackedAt(recipe) as string;
  const recorded = new Set(recordedFiles(archive.file).map(({ path }) => path));
  const links = new Set<string>();
  const search = (folder: string): void => {
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) search(path);
      const isLater = entry.isSymbolicLink() && !recorded.has(relative(root, path));
      // A folder at the top of the project is more likely to hold data or packages than a group's options.
      if (isLater && (YAML_EXTENSION.test(path) || (folder !== root && kindOf(path) === "folder"))) links.add(path);
    }
  };
  for (const folder of composerOf(definitionOf(recipe)).tree?.files.folders ?? []) {
    // A folder that is itself reached through a link is not ours to change.
    const real = realpathSync(folder);
    if ((real + sep).startsWith(root + sep)) search(real);
  }
  return [...links];
}

const unpacked = new WeakMap<Recipe, string>();

/** The temporary folder that stands in for a recorded recipe's project. */
export function unpackedAt(recipe: Recipe): string | undefined {
  return unpacked.get(recipe);
}

/** The run's recipe as the project has it today. */
export async function currentRecipe(run: RunFolder, projectDir: string, library: Library): Promise<Recipe | undefined> {
  const { source } = run.code();
  return source
    ? openRecipe(source.name, { library, cwd: projectDir, primary: source.primary, stage: source.stage })
    : undefined;
}

/** Where a run finds what its snapshot lacks: in the project that launched it, unless that has been moved. */
export function projectOf({ record }: RunFolder, workspace: Workspace): string {
  return existsSync(record.project) || !workspace.hasProjectRoot ? record.project : workspace.dir;
}
