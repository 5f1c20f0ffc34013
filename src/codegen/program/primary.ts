import { readdirSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { UsageError } from "../../base/errors.ts";
import { kindOf } from "../../config/hydra/files.ts";
import { YAML_EXTENSION } from "../../config/yaml/read.ts";
import type { HydraOptions } from "../../recipe/hydra-recipe.ts";
import { BOUND_ENDING, boundStoreOf } from "./bound-file.ts";
import { type EntryPoint, entryPointOf } from "./entry-point.ts";
import { type Program, programLabel, programName, within } from "./program.ts";

/** The options of `hydraRecipe` that name a primary config. */
export type Primary = Pick<HydraOptions, "config" | "config_name">;

/** Where a program's config is: as it was when the program was bound, or else as its text says. */
export function declaredBy(program: Program): EntryPoint | undefined {
  const store = boundStoreOf(program);
  if (!store) return entryPointOf(program);
  const { config_path, config_name } = store.data;
  return { folder: config_path === null ? null : resolve(dirname(store.file), config_path), name: config_name };
}

/** The program's primary config, or if it names none, each that it may be meant for. `chosen` replaces what it says. */
export function primariesOf(program: Program, chosen: EntryPoint): Primary[] {
  const declared = declaredBy(program);
  const folder = chosen.folder ?? declared?.folder;
  const name = chosen.name ?? declared?.name;
  if (folder === undefined) throw new UsageError(unknownTree(program, declared !== undefined));
  if (folder !== null && kindOf(folder) !== "folder") {
    throw new UsageError(
      `there is no folder ${relative(".", folder)}, where ${programLabel(program)} looks for configs.`,
    );
  }
  if (typeof name === "string") return [primaryAt(program.project, folder, name)];
  const names = folder === null ? [] : primaryNamesIn(folder);
  const likeliest = [programName(program), "config"].find((one) => names.includes(one));
  if (likeliest) return [primaryAt(program.project, folder, likeliest)];
  if (names.length > 0) return names.map((one) => primaryAt(program.project, folder, one));
  if (name === undefined) throw new UsageError(unknownTree(program, true));
  return [primaryAt(program.project, folder, null)];
}

export function primaryAt(project: string, folder: string | null, name: string | null): Primary {
  if (folder === null) return { config_name: name?.replace(YAML_EXTENSION, "") ?? null };
  const names = name === null || name.includes("/") ? [] : [name, `${name}.yaml`, `${name}.yml`];
  const file = names.find((one) => YAML_EXTENSION.test(one) && kindOf(join(folder, one)) === "file");
  if (file) return { config: within(project, join(folder, file)) };
  return { config: within(project, folder), config_name: name?.replace(YAML_EXTENSION, "") ?? null };
}

export function primaryNamesIn(folder: string): string[] {
  const isOurs = (file: string) => file === "recipe.yaml" || file.endsWith(BOUND_ENDING) || file.startsWith(".");
  const files = readdirSync(folder).filter((file) => YAML_EXTENSION.test(file) && !isOurs(file));
  return files.map((file) => basename(file).replace(YAML_EXTENSION, "")).sort();
}

function unknownTree(program: Program, isHydras: boolean): string {
  const label = programLabel(program);
  const ask = `\`recipe bind --hydra ${label}\` imports it to find out`;
  if (isHydras) {
    const flags = "Name its primary file with --config-path and --config-name, or for init with --config.";
    return `cannot tell from the text of ${label} where its Hydra tree is. ${flags} Or else ${ask}.`;
  }
  const other = `If it does not use Hydra, run it with \`recipe exec ${label}\`, or write a recipe with pythonScript.`;
  return `cannot find @hydra.main in ${label}. If a wrapper hides it, ${ask}. ${other}`;
}
