import { resolve } from "node:path";
import type { Plan } from "../../schemas/plan.ts";
import { expandHome } from "../base/home.ts";
import { fillLate } from "../plan/late-values.ts";
import type { PythonNeeds } from "../python/find.ts";
import { isBuiltIn } from "../training/training-plan.ts";

/** What a plan asks of a Python on this machine. */
export function pythonNeeds(plan: Plan, project: string): PythonNeeds {
  const named = plan.launcher.python && fillLate(plan.launcher.python, { env: process.env, projectDir: project });
  return {
    configured: named?.includes("/") ? resolve(project, expandHome(named)) : named,
    torch: isBuiltIn(plan),
  };
}
