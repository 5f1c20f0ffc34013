import { expect, test } from "vitest";
import {
  command,
  compile,
  defineCallback,
  defineRecipe,
  hydraRecipe,
  smallLlama,
  target,
  trainingRecipe,
  z,
} from "../../src/index.ts";
import { refusal } from "../support/plans.ts";

const compiled = (options) => () => compile(defineRecipe({ task: command(["true"]), config: { a: "x" }, ...options }));
const toUrl = z.object({ home: z.string().transform((name) => new URL(`file:///${name}`)) });

test.each([
  ["task must be a call of pythonFunction", compiled({ task: "train.main" })],
  ["schema must be a zod schema", compiled({ schema: { a: z.string() } })],
  ["rules must be a list of functions", compiled({ rules: () => [] })],
  ["derive must be a function that is not async", compiled({ derive: async () => ({ n: 1 }) })],
  ["impact must be an object", compiled({ impact: "cosmetic" })],
  ["groups must be an object", compiled({ groups: [{ a: {} }] })],
  ["callbacks must be a list of calls", () => trainingRecipe({ callbacks: {} })],
  ["resume must be a list of overrides", () => hydraRecipe({ config: "a.yaml", resume: "ckpt=last" })],
  ["hydraRecipe takes an object", () => hydraRecipe()],
  ["target takes a name, and then a zod schema", () => target("my.Net", { width: z.int() })],
  ["defineCallback takes a name, and then a zod schema", () => defineCallback("mine", { onStep() {} })],
  ["the callback mine needs hooks", () => defineCallback("mine", z.object({}))],
  ["takes an object of named arguments", () => smallLlama(12)],
  ["model is a builder that was not called", compiled({ config: { model: smallLlama } })],
])("a mistake that only TypeScript would mark is refused with its line: %s", (reason, step) => {
  expect(refusal(step)).toMatch(new RegExp(`^tests/plan/arguments.test.ts:\\d+: .*${reason}`));
});

test("what JSON cannot hold is refused, and not stored as an empty object", () => {
  expect(refusal(compiled({ schema: toUrl, config: { home: "x" } }))).toContain("a schema makes home a URL");
  expect(refusal(compiled({ derive: () => ({ by: { id: new Map() } }) }))).toContain("derive makes by.id a Map");
});
