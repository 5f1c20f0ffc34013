import { command, compile, defineRecipe, secret } from "recipe-run";
import { expect, test } from "vitest";
import tinyLlama from "../../../recipes/tiny_llama.ts";
import { describeEdit } from "../../../src/plan/plan-file.ts";
import { withLauncherOverrides } from "../../../src/runs/resume/launcher-overrides.ts";

const own = (options) => defineRecipe({ task: command(["train"]), config: {}, ...options });
const resumed = (recipe, ...overrides) => withLauncherOverrides("r", compile(recipe), overrides);

test.each([
  ["more time", own({ launcher: { time: "1h", env: { A: secret("A"), B: "\\${b}" } } }), ["launcher.time=4h"]],
  ["a new variable", own(), ["+launcher.env.NOTE=x", "launcher.nodes=2"]],
  ["a config with its own launcher", own({ config: { launcher: "mine" } }), ["recipe.launcher.time=4h"]],
  ["the trainer on more ranks", tinyLlama, ["launcher.nproc_per_node=2"]],
])("without the recipe, %s gives the plan that the recipe would", (_, recipe, overrides) => {
  const { meta, ...compiled } = compile(recipe, overrides);
  const plan = resumed(recipe, ...overrides);
  expect({ ...plan, meta: undefined }).toEqual(compiled);
  expect(Object.keys(plan.meta.keys).sort()).toEqual(Object.keys(meta.keys).sort());
  expect(describeEdit(plan)).toBeUndefined();
});

test("the values are checked by the schema and by the trainer's rules", () => {
  expect(() => resumed(own(), "launcher.time=4:00")).toThrow("is ambiguous");
  expect(() => resumed(own(), "launcher.tim=4h")).toThrow("launcher.time");
  expect(() => resumed(tinyLlama, "launcher.nproc_per_node=3")).toThrow("global_batch_size");
  expect(() => resumed(tinyLlama, "launcher.mode=node")).toThrow("does not start workers of its own");
});

test("only what would need the recipe is refused", () => {
  const following = own({ config: { machines: "${launcher.nodes}" } });
  expect(() => resumed(following, "launcher.nodes=2")).toThrow("machines, which refers to launcher.nodes");
  const deriving = own({ derive: ({ launcher }) => ({ batch: launcher.nodes * 8 }) });
  expect(() => resumed(deriving, "launcher.nodes=2")).toThrow("derived.batch cannot be worked out again");
  for (const recipe of [following, deriving]) expect(resumed(recipe, "launcher.time=2h").launcher.time).toBe("2h");
});
