import { existsSync } from "node:fs";
import { join } from "node:path";
import type { PrimaryChoice } from "../../../schemas/code.ts";
import { isRecipeError, UsageError } from "../../base/errors.ts";
import { compile } from "../../compile/compile.ts";
import { parseGolden, readGoldenText } from "../../diff/golden.ts";
import { type Side, sideOf } from "../../diff/side.ts";
import { stageVariants, type Variant } from "../../diff/variants.ts";
import { isPlanFile, readPlan } from "../../plan/plan-file.ts";
import { findProject } from "../../project/project.ts";
import { findRecipe } from "../../recipe/load/find.ts";
import { isPipeline } from "../../recipe/pipeline.ts";
import { exportNamed } from "./named-recipe.ts";

/** What a word of `recipe diff` stands for: a recipe, a pipeline or its file, a stored or golden plan, or a run. */
export async function variantsNamed(
  name: string,
  overrides: readonly string[],
  label: string,
  primary?: PrimaryChoice,
): Promise<Variant[]> {
  const stored = await storedSide(name);
  if (!stored) {
    const exported = await exportNamed(name, primary);
    if (isPipeline(exported)) return stageVariants(label.split(" ")[0] as string, exported, overrides);
    return [
      { recipe: label, side: sideOf(compile(exported, overrides, { allowMissing: true, environment: process.env })) },
    ];
  }
  if (overrides.length === 0 && !primary) return [{ recipe: label, side: stored }];
  throw new UsageError(
    `${name} is a stored plan, which cannot be changed, so it takes no overrides. Compare it with a recipe instead: recipe diff ${name} RECIPE OVERRIDE...`,
  );
}

async function storedSide(name: string): Promise<Side | undefined> {
  if (isPlanFile(name)) return sideOf(readPlan(name));
  const golden = name.endsWith(".yaml") && existsSync(name) ? readGoldenText(name) : undefined;
  if (golden !== undefined) {
    const { side, error } = parseGolden(golden, name);
    if (side) return side;
    throw new UsageError(String(error));
  }
  try {
    findRecipe(name, findProject().dir, process.cwd());
    return undefined;
  } catch (error) {
    // A run's id starts with its date.
    if (!isRecipeError(error) || !(/^(latest$|\d[\da-f-]*$)/.test(name) || existsSync(name))) throw error;
    return runSide(name);
  }
}

/** The plan of a run's latest attempt, which is what its checkpoints were last trained with. */
async function runSide(name: string): Promise<Side> {
  if (existsSync(join(name, "plan.json")) && !existsSync(join(name, "attempts"))) return sideOf(readPlan(name));
  const [{ findRuns }, { onlyRun, openSession }] = await Promise.all([
    import("../../runs/store/find.ts"),
    import("./run-arguments.ts"),
  ]);
  return sideOf(onlyRun(findRuns((await openSession()).workspace, name)).plan());
}
