import { join } from "node:path";
import { expect, test } from "vitest";
import { compile, compileSweep } from "../../src/compile/compile.ts";
import { command, defineRecipe, float, secret } from "../../src/index.ts";
import { checkLateValues, fillLate, resolvedPlan, secretsOf } from "../../src/plan/late-values.ts";
import { planLine, planText, readPlan } from "../../src/plan/plan-file.ts";
import { folder } from "../support/cli.ts";
import { refusal } from "../support/plans.ts";

const planOf = (config, launcher) => compile(defineRecipe({ task: command(["true"]), config, launcher }));
const text = planText(planOf({ one: float(1), tiny: 1e-8, big: 2n ** 64n, top: Infinity }));
const stored = (content) => folder({ "plan.json": content });

test("a plan is valid JSON in which floats stay floats", () => {
  expect(JSON.parse(text).config.top).toEqual({ $float: "inf" });
  expect(text).toContain('"one": 1.0,\n    "tiny": 1e-08,\n    "big": 18446744073709551616,');
  expect(readPlan(stored(text)).config).toEqual({ one: 1, tiny: 1e-8, big: 2n ** 64n, top: Infinity });
});

test("each line of a sweep is that point's whole plan, although the points share their keys' histories", () => {
  const shared = { one: float(1), n: 0 };
  const recipe = defineRecipe({ task: command(["true"]), config: { a: shared, b: shared }, impact: { b: "cosmetic" } });
  const { plans } = compileSweep(recipe, ["a.n=1,2", "b.n=3,4"]);
  const lines = plans.map(planLine);
  expect(lines.map((line) => planText(readPlan(stored(line))))).toEqual(plans.map((plan) => planText(plan)));
  expect(JSON.parse(lines[3]).meta.keys["b.n"]).toMatchObject({ impact: "cosmetic", origins: [{}, { from: "b.n=4" }] });
});

test("a plan survives a tool that rewrites 1.0 as 1, or adds a byte order mark", () => {
  expect(planText(readPlan(stored(`\ufeff${text.replace('"one": 1.0', '"one": 1')}`)))).toBe(text);
});

test("an older plan is read with the defaults of keys that it lacks", () => {
  expect(readPlan(stored(text.replace('"max_restarts": 0,', ""))).launcher.max_restarts).toBe(0);
});

test.each([
  [text.replace('"tiny": 1e-08', '"tiny": 1e-07'), "does not match its hash"],
  [text.replace('"format": 1', '"format": 2'), "it has format 2, and this version reads up to 1"],
  [text.slice(0, 100), "cannot read the plan"],
  ["[]", "it is not a plan"],
])("an edited, newer or broken plan is refused: %#", (content, message) => {
  expect(refusal(() => readPlan(join(stored(content), "plan.json")))).toContain(message);
});

test("late values are filled from the context, and what it lacks stays as written", () => {
  const template = "${run:dir} ${project:dir} ${cluster:data} ${oc.env:A,${oc.env:B}} ${now:%Y-%m-%d_%H.%f} \\${x}";
  const context = {
    runDir: "/r",
    projectDir: "/p",
    clusterVars: { data: "/d" },
    env: { B: "b" },
    now: new Date(2031, 3, 9, 5),
  };
  expect(fillLate(template, context)).toBe("/r /p /d b 2031-04-09_05.000000 ${x}");
  expect(fillLate("${run:dir}/${cluster:data}", { runDir: "/r" })).toBe("/r/${cluster:data}");
});

test("all that cannot be filled is reported at once, and the launcher's own variables count", () => {
  const config = { a: "${oc.env:A}", b: "${cluster:dta}", c: secret("RECIPE_TEST_UNSET"), d: "${oc.env:D}" };
  const plan = planOf(config, { env: { D: "1" } });
  const message = refusal(() => checkLateValues(plan, { env: {}, clusterVars: { data: "/d" } }));
  expect(message).toMatch(/3 problems.*variable A.*Did you mean data\?.*secret RECIPE_TEST_UNSET/s);
  expect(refusal(() => checkLateValues(plan, {}))).toContain("has a problem");
});

test("secrets are listed, and are never filled for reading", () => {
  const plan = planOf({ a: `x${secret("B")}`, b: "\\${secret:NOT}" }, { env: { T: secret("A") } });
  expect(secretsOf(plan)).toEqual(["A", "B"]);
  expect(planText(resolvedPlan(plan, { env: { A: "hunter2", B: "hunter2" } }))).not.toContain("hunter2");
});
