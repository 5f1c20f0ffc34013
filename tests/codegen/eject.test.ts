import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { isRecipeError } from "../../src/base/errors.ts";
import { stepsFor } from "../../src/codegen/eject/layers.ts";
import { variantText } from "../../src/codegen/eject/variant-text.ts";
import { compile } from "../../src/compile/compile.ts";
import { definitionOf } from "../../src/recipe/recipe.ts";
import { folder, writeFiles } from "../support/cli.ts";
import { load } from "../support/plans.ts";

const dir = folder({
  "recipe.yaml": "",
  "recipes/own.ts": `import { command, defineRecipe, target, z } from "recipe-run";
const Block = target("m.Block", z.strictObject({ width: z.int().default(1), gain: z.number().default(1) }));
export default defineRecipe({
  task: command(["true"]),
  config: { lr: 0.1, name: "a", sizes: [1, 2], block: Block(), blocks: [Block(), Block()], twice: (c) => c.lr * 2 },
  groups: { size: { small: { lr: 1, name: "small" }, big: { lr: 2 } }, speed: { fast: { lr: 3 } } },
});`,
  "recipes/chosen.ts": `import base from "./own.ts"; export default base.with("size=small");`,
  "conf/config.yaml":
    "defaults: [{db: a}, _self_]\nx: 1\nlauncher: mine\ncallbacks: {early: {wait: 1}}\nnet: {_target_: m.A, n: 1}",
  "conf/db/a.yaml": "port: 1",
  "conf/db/b.yaml": "port: 2\nuser: me",
  "conf/extra/on.yaml": "level: 1",
});

let count = 0;
/** The call that ends the ejected file, once that is shown to give the same plan. */
async function ejected(name, overrides) {
  const base = await load(dir, name);
  const file = `recipes/out${count++}.ts`;
  const steps = stepsFor(base, overrides, () => true);
  const text = variantText(definitionOf(base), steps, join(dir, file));
  writeFiles(dir, { [file]: text });
  const [wanted, got] = [compile(base, overrides), compile(await load(dir, file))];
  expect([got.hash, got.launcher]).toEqual([wanted.hash, wanted.launcher]);
  return text.slice(text.indexOf("base.with(") + 10, -3);
}

test.each([
  ["tiny_llama", ["optim.lr=1.0", "optim.clip_grad=3e-5"], "{ optim: { lr: 1, clip_grad: 3e-5 } }"],
  ["tiny_llama", ["trainer.max_iter=5", "trainer.max_iter=1e3"], "{ trainer: { max_iter: 1000 } }"],
  ["tiny_llama", ["optim.betas.1=0.9"], "{ optim: { betas: [0.9, 0.9] } }"],
  ["tiny_llama", ["optim.groups=[{pattern:'*.bias'}]"], '{ optim: { groups: [{ pattern: "*.bias" }] } }'],
  ["tiny_llama", ["launcher.time=4h", "launcher.env.A=1.10"], '{ launcher: { time: "4h", env: { A: "1.10" } } }'],
  ["own", ["lr=1.0"], "{ lr: float(1) }"],
  [
    "own",
    ["sizes=[-0.0,inf,nan,9007199254740993,1e20]"],
    "{ sizes: [float(-0), Infinity, NaN, 9007199254740993n, float(1e20)] }",
  ],
  ["own", ["name=${oc.env:USER}-${lr}"], '{ name: "${oc.env:USER}-${lr}" }'],
  ["own", ["name='\"`*/ \\${x}'"], '{ name: "\\"`*/ \\\\${x}" }'],
  ["own", ["+__proto__={a-b:1}"], '{ ["__proto__"]: { "a-b": 1 } }'],
  ["own", ["lr=5", "speed=fast", "size=big"], '"size=big", "speed=fast", { lr: 5 }'],
  ["own", ["~name", "~sizes.0"], '"~name", { sizes: [2] }'],
  ["own", ["blocks.0.gain=2"], '"blocks.0.gain=2"'],
  ["own", ["+nmae=b"], '"+nmae=b"'],
  ["own", ["block.width=2", "block._target_=m.Other"], '{ block: { width: 2 } }, "block._target_=m.Other"'],
  ["chosen", ["size=big"], '"size=big"'],
  ["conf/config.yaml", ["db.user=you", "db=b", "+extra=on"], '"db=b", "+extra=on", { db: { user: "you" } }'],
  ["conf/config.yaml", ["recipe.launcher.nodes=2"], "{ recipe: { launcher: { nodes: 2 } } }"],
  [
    "conf/config.yaml",
    ["callbacks.early.wait=2", "hydra.job.chdir=true"],
    '{ callbacks: { early: { wait: 2 } } }, "hydra.job.chdir=true"',
  ],
])("%s with %j is written as %s", async (name, overrides, expected) => {
  expect(await ejected(name, overrides)).toBe(expected);
});

test("any sequence of overrides that compiles gives steps with the same hash", async () => {
  const base = await load(dir, "own");
  const keys = fc.constantFrom(..."lr sizes sizes.0 block.gain blocks.1.width twice more more.deep".split(" "));
  const values = fc.constantFrom(..."1 2.0 [1,2.0] [] {a:1.0} {} null text ${lr}".split(" "));
  const override = fc.oneof(
    { weight: 4, arbitrary: fc.tuple(keys, values).map(([key, value]) => `++${key}=${value}`) },
    { weight: 1, arbitrary: keys.map((key) => `~${key}`) },
    { weight: 1, arbitrary: fc.constantFrom("size=small", "size=big", "speed=fast", "~size") },
  );
  const hashOf = (overrides) => {
    try {
      return compile(base, overrides).hash;
    } catch (error) {
      if (!isRecipeError(error)) throw error;
    }
  };
  const property = fc.property(fc.array(override, { minLength: 2, maxLength: 5 }), (overrides) => {
    const wanted = hashOf(overrides);
    fc.pre(wanted !== undefined);
    expect(compile(base.with(...stepsFor(base, overrides, () => true))).hash).toBe(wanted);
  });
  fc.assert(property, { seed: 6, numRuns: 200 });
});
