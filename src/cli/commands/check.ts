import { readdirSync, realpathSync } from "node:fs";
import { join, relative } from "node:path";
import type { Command } from "commander";
import { isRecipeError } from "../../base/errors.ts";
import { counted, some } from "../../base/wording.ts";
import { checkProject } from "../../codegen/check/check.ts";
import { type Finding, findingsOf } from "../../codegen/check/finding.ts";
import { BOUND_ENDING } from "../../codegen/program/bound-file.ts";
import { stringifyJson } from "../../config/json.ts";
import * as library from "../../index.ts";
import { findProject } from "../../project/project.ts";
import { openWorkspace } from "../../project/settings.ts";
import { projectFiles } from "../../runs/code/project-files.ts";
import { dialog, print, style } from "../views/terminal.ts";

export function define(command: Command): void {
  command
    .argument("[recipes...]", "the names or paths of recipes; with none, all of the project's")
    .option("--allow-missing", "accept missing values (???) and unknown resolvers")
    .option("--json", "print the recipes and their problems as JSON")
    .action(check);
}

async function check(names: string[], { allowMissing = false, json = false }): Promise<void> {
  const project = realpathSync(findProject().dir);
  dialog.progress("Checking");
  const bound = names.length === 0 ? await boundFiles(project) : [];
  const { recipes, problems } = await checkProject({ project, names, library, allowMissing, bound, dialog });
  problems.unshift(...(await settingsProblems()));
  dialog.progress(undefined);
  if (problems.length > 0) process.exitCode = 2;
  if (json) return print(stringifyJson({ recipes, problems }, 2));

  for (const problem of problems) print(`${problemView(problem, project)}\n`);
  const options = recipes.reduce((sum, recipe) => sum + recipe.options.length, 0);
  const checked = `${counted(recipes.length, "recipe")} and ${counted(options, "group option")}`;
  print(`Checked ${checked}: ${problems.length > 0 ? style.red(counted(problems.length, "problem")) : "no problems"}.`);
}

/** A program that has no recipe may have one too. */
async function boundFiles(project: string): Promise<string[]> {
  try {
    const workspace = await openWorkspace();
    // A folder that is marked as no project may be of any size.
    const files = workspace.hasProjectRoot ? (await projectFiles(workspace)).files : readdirSync(project);
    return files.filter((file) => file.endsWith(BOUND_ENDING)).map((file) => join(project, file));
  } catch (error) {
    if (isRecipeError(error)) return []; // The settings' own problems are reported below.
    throw error;
  }
}

async function settingsProblems(): Promise<Finding[]> {
  try {
    await openWorkspace();
    return [];
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    // The user's own settings lie outside the project, and keep their full path.
    const own = join(findProject().dir, "recipe.yaml");
    return findingsOf(error, { file: own, line: 1 }, [])
      .map((finding) => (finding.file === own ? { ...finding, file: "recipe.yaml" } : finding))
      .sort((a, b) => a.line - b.line);
  }
}

function problemView({ file, line, message, plans }: Finding, project: string): string {
  const path = file.startsWith("recipe-run/") ? file : relative(".", file.startsWith("/") ? file : join(project, file));
  const where = plans.length > 0 ? [style.dim(`in ${some(plans)}`)] : [];
  return [`${style.cyan(`${path}:${line}`)}: ${message}`, ...where].join("\n").replaceAll("\n", "\n    ");
}
