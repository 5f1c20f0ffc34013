import { expect, test } from "vitest";
import {
  command,
  compile,
  defineCallback,
  defineRecipe,
  hydraRecipe,
  pythonScript,
  qwen2,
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
  ["net is a builder that was not called", compiled({ config: { net: qwen2 } })],
])("a mistake that only TypeScript would mark is refused with its line: %s", (reason, step) => {
  expect(refusal(step)).toMatch(new RegExp(`^tests/recipe/check-options.test.ts:\\d+: .*${reason}`));
});

test("a script's task without a file is refused", () => {
  expect(refusal(compiled({ task: pythonScript() }))).toContain('must name a file, as in pythonScript("train.py")');
});

test("what JSON cannot hold is refused, and not stored as an empty object", () => {
  expect(refusal(compiled({ schema: toUrl, config: { home: "x" } }))).toContain("a schema makes home a URL");
  expect(refusal(compiled({ derive: () => ({ by: { id: new Map() } }) }))).toContain("derive makes by.id a Map");
});

test("a schema that holds something other than a zod type is refused", () => {
  expect(refusal(compiled({ schema: z.object({ a: z.string }) }))).toContain("the key a of a schema is not a zod type");
  const list = { schema: z.object({ a: z.array(z.int) }), config: { a: [1] } };
  expect(refusal(compiled(list))).toContain("a part of a schema is not a zod type");
});

const base = defineRecipe({ task: command(["true"]), config: { optim: { lr: 1 } } });

test.each([
  [{ "optim.lr": 2 }, "Nest it, as in { optim: { lr: ... } }"],
  [{ config: { optim: { lr: 2 } } }, "a layer has no config"],
  [{ task: command(["false"]) }, "a layer has no task"],
  [{ impact: { "optim.*": "cosmetic" } }, "a layer has no impact"],
])("the layer %j would change nothing that is read, and is refused", (layer, reason) => {
  expect(refusal(() => compile(base.with(layer)))).toContain(reason);
});

test("a layer may add keys of its own that have such names", () => {
  const layer = { task: { kind: "ranking" }, config: { path: "a" }, impact: { factor: 2 }, "val.loss": 1 };
  expect(compile(base.with(layer)).config).toEqual({ optim: { lr: 1 }, ...layer });
});
