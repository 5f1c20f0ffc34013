import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import type { Command } from "commander";
import type { PrimaryChoice } from "../../../schemas/code.ts";
import { openExport } from "../../codegen/program/open-recipe.ts";
import { composerOf } from "../../compile/composer.ts";
import { findProject } from "../../project/project.ts";
import { isProgramName } from "../../recipe/load/find.ts";
import { isPipeline, type Pipeline, recipeIn } from "../../recipe/pipeline.ts";
import { definitionOf } from "../../recipe/recipe.ts";
import type { Recipe } from "../../recipe/types.ts";
import { dialog } from "../views/terminal.ts";

export function withPrimaryOptions(command: Command): Command {
  return command
    .option("--config-name <name>", "for a Hydra program, use this primary config")
    .option(
      "--config-path <folder>",
      "for a Hydra program, read the configs in this folder, which is relative to the program",
    );
}

export function primaryChoiceOf(command: Command): PrimaryChoice | undefined {
  const { configName: name, configPath: path } = command.opts<{ configName?: string; configPath?: string }>();
  return (name ?? path) === undefined ? undefined : { name, path };
}

/**
 * The recipe or the pipeline that a command's argument names. A command that `launches` has Python, so it first brings the file of
 * a program's ConfigStore up to date. Any other only says that it may be stale.
 */
export async function exportNamed(
  name: string,
  primary?: PrimaryChoice,
  { launches = false } = {},
): Promise<Recipe | Pipeline> {
  const open = () => openExport(name, { library: () => import("../../index.ts"), primary });
  if (launches && isProgramName(name)) {
    await prepareProgram(name, primary);
    return open();
  }
  const recipe = await open();
  if (isPipeline(recipe)) return recipe;
  const definition = definitionOf(recipe);
  const store = typeof definition.hydra?.config_store === "string" && composerOf(definition).tree?.files.store;
  if (!store || !definition.source) return recipe;
  const { doubtAbout, refresh } = await import("../../codegen/program/freshness.ts");
  if (launches) return (await refresh(store, definition.source.project, dialog)) ? open() : recipe;
  const doubt = doubtAbout(store, definition.source.project);
  if (doubt) dialog.notice(`note: ${doubt}`);
  return recipe;
}

export async function recipeNamed(name: string, primary?: PrimaryChoice): Promise<Recipe> {
  return recipeIn(await exportNamed(name, primary), undefined, name);
}

async function prepareProgram(name: string, primary: PrimaryChoice | undefined): Promise<void> {
  const [{ bindForLaunch }, { programAt }] = await Promise.all([
    import("../../codegen/program/freshness.ts"),
    import("../../codegen/program/load-program.ts"),
  ]);
  const project = realpathSync(findProject().dir);
  await bindForLaunch(programAt(project, resolve(name)), { folder: primary?.path, name: primary?.name }, dialog);
  if (project === process.cwd()) return;
  const advice = `To start it in this one, make that a project: recipe init ${name}`;
  dialog.notice(`note: ${name} will start in the project's folder, ${project}. ${advice}`);
}
