import type { Impact } from "../../schemas/plan.ts";
import { reaches } from "./impact.ts";
import { diffSides, type PlanDiff } from "./plans.ts";
import { estimates } from "./side.ts";
import { type RepeatedStage, repeatedStages } from "./stages.ts";
import { nameOf, type Variant } from "./variants.ts";

export interface RecipeDiff extends PlanDiff, Pick<Variant, "recipe" | "option"> {
  status: "changed" | "added" | "removed" | "broken";
  /** Why it is broken, or, for one that is `changed`, why it was. */
  error?: string | undefined;
}

export interface Report {
  /** What was compared, for people. */
  before: string;
  after: string;
  /** Only those that differ. */
  recipes: RecipeDiff[];
  /** How many plans were compared. */
  total: number;
  /** Those that compile on neither side. */
  stillBroken: Variant[];
  /** The stages of pipelines that these changes would make run again. */
  repeated: RepeatedStage[];
}

/** Pairs variants by name, and keeps the pairs that differ. */
export function compareVariants(before: Variant[], after: Variant[]): Omit<Report, "before" | "after"> {
  const [old, now] = [byName(before), byName(after)];
  const report = {
    recipes: [] as RecipeDiff[],
    total: 0,
    stillBroken: [] as Variant[],
    repeated: repeatedStages(before, after),
  };
  for (const [name, { recipe, option }] of new Map([...now, ...old])) {
    const [oldRoot, root] = [old.get(recipe), now.get(recipe)];
    const stage = root
      ? undefined
      : after.find((variant) => oldRoot?.unloaded && variant.recipe === `${recipe}.${variant.stage?.name}`);
    const [a, b] = [old.get(name), now.get(name) ?? (root?.unloaded ? root : stage)];
    // A pipeline that does not compile is one variant, and its stages have been neither removed nor added.
    if ((!a || !b) && isOfBrokenPipeline(recipe, a ? now : old, a ? old : now)) continue;
    // The options of a recipe that has just broken, or been fixed, would only repeat that.
    const brokeWithRoot = root && !root.side && !(oldRoot && !oldRoot.side) && !b?.side;
    const fixedWithRoot = root?.side && oldRoot && !oldRoot.side && b?.side && !a?.side;
    if (option !== undefined && (brokeWithRoot || fixedWithRoot)) continue;
    if (a && !a.side && b && !b.side) {
      report.stillBroken.push({ recipe, option, error: b.error });
      continue;
    }
    report.total++;
    const found = difference(a, b);
    if (found) report.recipes.push({ recipe, option, changes: [], derived: {}, ...found });
  }
  return report;
}

function isOfBrokenPipeline(recipe: string, lacking: Map<string, Variant>, having: Map<string, Variant>): boolean {
  const pipeline = recipe.slice(0, Math.max(0, recipe.lastIndexOf(".")));
  return Boolean(lacking.get(pipeline)?.unloaded) && !having.has(pipeline);
}

function difference(
  before?: Variant,
  after?: Variant,
): (Pick<RecipeDiff, "status" | "error"> & Partial<PlanDiff>) | undefined {
  if (!after) return { status: "removed" };
  if (!after.side) return { status: "broken", error: after.error };
  if (!before) return { status: "added" };
  if (!before.side) return { status: "changed", error: before.error };
  const diff = diffSides(before.side, after.side);
  const differs = diff.changes.length > 0 || Object.keys(diff.derived).some((key) => !estimates.includes(key));
  return differs ? { status: "changed", ...diff } : undefined;
}

function byName(variants: Variant[]): Map<string, Variant> {
  return new Map(variants.map((variant) => [nameOf(variant), variant]));
}

/** The impacts of a recipe's changes. One that did not compile before may have changed in any way. */
function impactsOf({ status, changes, error }: RecipeDiff): Impact[] {
  return status === "changed" && error !== undefined ? ["unknown"] : changes.map(({ impact }) => impact);
}

/** Whether existing checkpoints still load. Null where that cannot be told. */
export function checkpointsLoad(diff: RecipeDiff): boolean | null {
  const found = impactsOf(diff);
  if (found.includes("checkpoint")) return false;
  const isOtherProgram = diff.changes.some(({ section }) => section === "task");
  return diff.status !== "changed" || isOtherProgram || found.includes("unknown") ? null : true;
}

export function exitCodeOf({ recipes }: Report, { exitCode, failOn }: { exitCode?: boolean; failOn?: Impact }): number {
  if (recipes.some(({ status }) => status === "broken")) return 2;
  if (exitCode && recipes.length > 0) return 1;
  return failOn && recipes.flatMap(impactsOf).some((impact) => reaches(impact, failOn)) ? 1 : 0;
}
