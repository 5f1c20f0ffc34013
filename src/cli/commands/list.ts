import { readFileSync } from "node:fs";
import type { Command } from "commander";
import { isRecipeError } from "../../base/errors.ts";
import { some } from "../../base/wording.ts";
import { groupsOf } from "../../compile/compile.ts";
import { stringifyJson } from "../../config/json.ts";
import * as library from "../../index.ts";
import { findProject } from "../../project/project.ts";
import { listRecipes, type RecipeFile } from "../../recipe/load/find.ts";
import { loadExport } from "../../recipe/load/load.ts";
import { originName } from "../../recipe/origins/call-site.ts";
import { isPipeline, pipelineDefinitionOf } from "../../recipe/pipeline.ts";
import { table } from "../views/table.ts";
import { print, style } from "../views/terminal.ts";

interface Listed extends RecipeFile {
  description: string;
  groups: Record<string, string[]>;
  /** For a pipeline. */
  stages?: string[];
  /** Why it cannot be loaded. */
  error?: string;
}

export function define(command: Command): void {
  command.option("--json", "print the recipes as JSON").action(async ({ json }: { json?: boolean }) => {
    const project = findProject().dir;
    const recipes = await Promise.all(listRecipes(project).map((found) => inspect(found, project)));
    if (json) return print(stringifyJson(recipes, 2));
    const [own, shipped] = [recipes.filter((recipe) => !recipe.shipped), recipes.filter((recipe) => recipe.shipped)];
    const sections = [
      own.length > 0
        ? section("In this project", own)
        : "This project has no recipes in recipes/ yet. `recipe init` writes one.",
      ...(shipped.length > 0 ? [section("Shipped with recipe", shipped)] : []),
    ];
    print(sections.join("\n\n"));
  });
}

async function inspect(found: RecipeFile, project: string): Promise<Listed> {
  const listed = { ...found, file: originName(found.file, project), description: summaryOf(found.file) };
  try {
    const exported = await loadExport(found.file, { library, project });
    if (!isPipeline(exported)) return { ...listed, groups: groupsOf(exported) };
    return { ...listed, groups: {}, stages: pipelineDefinitionOf(exported).stages.map(({ name }) => name) };
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    return { ...listed, groups: {}, error: error.message };
  }
}

/** The first sentence of the doc comment on the default export. */
function summaryOf(file: string): string {
  const comment = /\/\*\*((?:(?!\*\/).)*)\*\/\s*export default/s.exec(readFileSync(file, "utf8"))?.[1] ?? "";
  return comment
    .replace(/^\s*\*/gm, "")
    .replace(/\s+/g, " ")
    .trim()
    .replace(/(?<=\.) [A-Z].*/, "");
}

function section(title: string, recipes: Listed[]): string {
  const rows = recipes.flatMap(({ name, description, groups, stages, error }) => [
    [style.cyan(name), error ? style.red(`broken: ${error.split("\n")[0]}`) : description],
    ...(stages ? [["", style.dim(`stages: ${some(stages, 8)}`)]] : []),
    ...Object.entries(groups).map(([group, options]) => ["", style.dim(`${group}=${options.join(" | ")}`)]),
  ]);
  return `${style.bold(title)}\n${table(rows, "  ")}`;
}
