import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { loadRecipe } from "../../plan/load.ts";
import type { Recipe } from "../../plan/types.ts";
import type { CallbackAccess } from "../callback-code.ts";
import { unpackCode } from "../code/unpack.ts";
import type { RunFolder } from "../folder.ts";

type Library = CallbackAccess["library"];

/** The recipe in a run's snapshot. Undefined if the run was launched from a stored plan. */
export async function recordedRecipe(run: RunFolder, library: Library): Promise<Recipe | undefined> {
  const { source, file } = run.code();
  if (!source) return undefined;
  const scratch = mkdtempSync(join(tmpdir(), "recipe-resume-"));
  // A recipe may read its files as late as it is compiled.
  process.once("exit", () => rmSync(scratch, { recursive: true, force: true }));
  const dir = join(scratch, "project");
  unpackCode(file, dir, run.record.project);
  return loadRecipe(join(dir, source.file), { library, cwd: dir, project: dir });
}

/** The run's recipe as the project has it today. */
export async function currentRecipe(run: RunFolder, projectDir: string, library: Library): Promise<Recipe | undefined> {
  const { source } = run.code();
  return source ? loadRecipe(source.name, { library, cwd: projectDir }) : undefined;
}
