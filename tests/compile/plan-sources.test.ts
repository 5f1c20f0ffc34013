import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { acceptPlan, recipeOf } from "../../src/compile/plan-sources.ts";
import { command, compile, defineRecipe, launch, readPlan } from "../../src/index.ts";
import { planText } from "../../src/plan/plan-file.ts";
import { folder } from "../support/cli.ts";
import { load, refusal } from "../support/plans.ts";

const recipeSaying = (word) => defineRecipe({ task: command(["echo", word]), config: { lr: 0.5 } });

function recipeOfAccepted(plan) {
  acceptPlan(plan);
  return recipeOf(plan);
}

test.each([
  ["a spread", (plan) => ({ ...plan })],
  ["structuredClone", structuredClone],
  ["JSON", (plan) => JSON.parse(JSON.stringify(plan))],
])("a plan that was copied with %s keeps its recipe", (how, copy) => {
  const recipe = recipeSaying(how);
  expect(recipeOfAccepted(copy(compile(recipe, ["lr=1.0"])))).toBe(recipe);
});

test("a plan gets no recipe if it was read from a file, or if two recipes give it", () => {
  const plan = compile(recipeSaying("twice"));
  expect(recipeOfAccepted(readPlan(join(folder({ "plan.json": planText(plan) }), "plan.json")))).toBeUndefined();
  compile(recipeSaying("twice"));
  expect(recipeOfAccepted({ ...plan })).toBeUndefined();
});

test("an edited plan, or something that is not a plan, is refused", () => {
  const plan = compile(recipeSaying("edited"));
  expect(refusal(() => acceptPlan({ ...plan, derived: { steps: 1 } }))).toContain("`derived` does not match");
  expect(refusal(() => acceptPlan(recipeSaying("uncompiled")))).toContain("it is not a plan");
  plan.config.lr = 2;
  expect(refusal(() => acceptPlan(plan))).toContain("To change a value, pass an override to compile().");
});

test("launch refuses an edited plan before it makes anything, and records the recipe of a copy", async () => {
  const source = `import { command, defineRecipe } from "recipe-run";
export default defineRecipe({ task: command(["true"]), config: { lr: 0.5 } });`;
  const cwd = folder({ "recipe.yaml": "{}", "recipes/copied.ts": source });
  const plan = compile(await load(cwd, "copied"), ["launcher.python=python3"]);
  await expect(launch({ ...plan, config: { lr: 2 } }, { cwd })).rejects.toThrow("it does not match its hash");
  expect(readdirSync(cwd).sort()).toEqual(["recipe.yaml", "recipes"]);

  const run = await launch(structuredClone(plan), { cwd });
  expect(await run.wait()).toMatchObject({ state: "succeeded" });
  expect(readFileSync(join(run.dir, "run.json"), "utf8")).toContain("recipes/copied.ts");
});
