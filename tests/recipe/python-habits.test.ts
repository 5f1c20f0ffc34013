import { expect, test } from "vitest";
import { folder, recipe } from "../support/cli.ts";

function plan(config, before = "") {
  const text = `import { command, defineRecipe } from "recipe-run";\n${before}\nexport default defineRecipe({ task: command(["true"]), config: {\n${config}\n} });`;
  return recipe(folder({ "recipe.yaml": "", "recipes/job.ts": text }), ["plan", "job"]);
}

test.each([
  [
    "betas: (0.9, 0.99)",
    "",
    "job.ts:4: TypeScript has no tuples, and would keep only the last of these values. Write a list: [0.9, 0.99]",
  ],
  ['shapes: [(-1e-3, "a", width)]', "const width = 3;", 'Write a list: [-1e-3, "a", width]'],
  ["size", "const size = (\n  224,\n  224\n);", "job.ts:2: TypeScript has no tuples"],
  ["shuffle: False", "", "False is not defined. In TypeScript, write false."],
  ["steps: 1", "# the steps", "a comment starts with //."],
  ["steps: 1", "from math import pi", 'write import { name } from "package".'],
  ["steps=40", "", "write key: value in place of key=value."],
  ["steps: 1\nlr: 2", "", "Is a comma missing before it?"],
])("the habit in %j or %j is refused with the way out", async (config, before, advice) => {
  expect(await plan(config, before)).toMatchObject({ exitCode: 2, stderr: expect.stringContaining(advice) });
});

test("text, comments and a deliberate comma are not taken for tuples", async () => {
  const before = "// shape: (3, 4)\nlet calls = 0;\nconst max = (0, Math.max)(1, 2);";
  const { stdout } = await plan('note: "shape: (3, 4)", max, counted: (calls++, calls)', before);
  expect(stdout).toMatch(/shape: \(3, 4\).*\nmax: 2.*\ncounted: 1/);
});
