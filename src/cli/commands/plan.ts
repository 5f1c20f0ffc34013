import type { Command } from "commander";
import type { Plan } from "../../../schemas/plan.ts";
import { packageDir } from "../../base/install-paths.ts";
import { recipeOf } from "../../compile/compile.ts";
import { resolvedPlan } from "../../plan/late-values.ts";
import { planLine, planText } from "../../plan/plan-file.ts";
import { findProject } from "../../project/project.ts";
import { sourceOf } from "../../recipe/load/load.ts";
import { compileArguments, withRecipeArguments, withSweepOptions } from "../args/recipe-arguments.ts";
import { withSearchOptions } from "../args/search-options.ts";
import { pipelinePlanJson, pipelinePlanText } from "../views/pipeline-plan-view.ts";
import { planView, sweepView } from "../views/plan-view.ts";
import { dialog, print } from "../views/terminal.ts";

export function define(command: Command): void {
  withSearchOptions(withSweepOptions(withRecipeArguments(command)))
    .option("--resolve", "fill in the late values, such as environment variables, that are known on this machine")
    .option("--json", "print the plan as JSON, or with -m one plan on each line")
    .action(async () => {
      const { resolve, json } = command.opts<{ resolve?: boolean; json?: boolean }>();
      const compiled = await compileArguments(command);
      const plans = resolve ? resolveHere(compiled.plans) : compiled.plans;
      const notices = new Set(plans.flatMap((plan) => (plan.derived.notices as string[] | undefined) ?? []));
      const [first] = plans as [Plan];
      if (compiled.search)
        dialog.notice((await import("../views/search-plan-view.ts")).searchPlanText(compiled.search));
      if (compiled.pipeline) print((json ? pipelinePlanJson : pipelinePlanText)(compiled.pipeline, plans));
      else if (!compiled.varied) print(json ? planText(first).trimEnd() : planView(first));
      else if (json) for (const plan of plans) print(planLine(plan));
      else print(sweepView(plans, compiled.varied));
      for (const notice of notices) dialog.notice(`note: ${notice}`);
    });
}

function resolveHere(plans: Plan[]): Plan[] {
  const recipe = plans[0] && recipeOf(plans[0]);
  const projectDir = (recipe && sourceOf(recipe)?.project) ?? findProject().dir;
  const context = { env: process.env, projectDir, packageDir: packageDir(), now: new Date() };
  return plans.map((plan) => resolvedPlan(plan, context));
}
