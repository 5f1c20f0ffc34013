import { join } from "node:path";
import { expect, test } from "vitest";
import { Float } from "../../src/config/values.ts";
import { command, compile, defineRecipe, readPlan } from "../../src/index.ts";
import { planText, resealed } from "../../src/plan/plan-file.ts";
import { folder } from "../support/cli.ts";
import { refusal } from "../support/plans.ts";

const planDeriving = (derived) =>
  compile(defineRecipe({ task: command(["true"]), config: { a: 1 }, derive: () => derived }));
const readBack = (text) => readPlan(join(folder({ "plan.json": text }), "plan.json"));

test("a stored plan whose derived figures were edited is refused", () => {
  const text = planText(planDeriving({ last_step: 10 })).replace('"last_step": 10', '"last_step": 1');
  expect(refusal(() => readBack(text))).toContain("does not match its `derived_hash`, so it was edited");
});

test("the derived figures change their own hash, and not the plan's", () => {
  const [one, two] = [planDeriving({ steps: 1 }), planDeriving({ steps: 2 })];
  expect(one.hash).toBe(two.hash);
  expect(one.derived_hash).not.toBe(two.derived_hash);
});

test("a plan that was stored without the hash is accepted", () => {
  const text = planText({ ...planDeriving({ steps: 1 }), derived_hash: undefined });
  expect(text).not.toContain("derived_hash");
  expect(readBack(text).derived).toEqual({ steps: 1 });
});

test("every kind of value still matches after it has been stored twice", () => {
  const numbers = [Number.NaN, -Infinity, -0, 0.1, 1e-7, 2 ** 53, 1e21, 5n, 2n ** 70n, new Float(3)];
  const plan = planDeriving({ numbers, absent: undefined, holes: [undefined], date: new Date(0), text: "é\ud800" });
  expect(readBack(planText(readBack(planText(plan)))).derived_hash).toBe(plan.derived_hash);
});

test("a plan that is changed on purpose can be sealed again", () => {
  const changed = resealed({ ...planDeriving({ steps: 1 }), config: { a: 2 }, derived: { steps: 2 } });
  expect(readBack(planText(changed))).toMatchObject({ config: { a: 2 }, derived: { steps: 2 } });
});
