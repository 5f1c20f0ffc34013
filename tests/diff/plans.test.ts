import fc from "fast-check";
import { expect, test } from "vitest";
import { canonicalJson } from "../../src/config/json.ts";
import { splitPath, valueAt } from "../../src/config/paths.ts";
import { mapLeaves, setKey } from "../../src/config/values.ts";
import { describeChange } from "../../src/diff/describe.ts";
import { command, compile, defineRecipe, diffPlans, finiteLoss, float, loadRecipe, z } from "../../src/index.ts";
import { exactConfig } from "../../src/plan/plan-file.ts";
import { loadYaml } from "../support/plans.ts";

const plan = (config, more = {}) => compile(defineRecipe({ task: command(["true"]), config, ...more }));
const lines = (before, after) => diffPlans(before, after).changes.map(describeChange);
const between = (before, after) => lines(plan(before), plan(after));

test("key order, notation and references make no change", async () => {
  const before = await loadYaml("lr: 0.0001\nnan: .nan\nmodel: {width: 8, depth: 8}\n");
  const after = await loadYaml("model:\n  depth: ${.width}\n  width: 8\nnan: .NaN\nlr: 1e-4\n");
  expect(diffPlans(compile(before), compile(after))).toEqual({ changes: [], derived: {} });
});

test("values that Python tells apart are changes", () => {
  expect(
    between({ a: 1, b: "1", c: null, d: 2n ** 60n, e: [] }, { a: float(1), b: 1, d: 2n ** 60n + 1n, e: {} }),
  ).toEqual([
    "a: 1 -> 1.0 (unknown)",
    'b: "1" -> 1 (unknown)',
    "d: 1152921504606846976 -> 1152921504606846977 (unknown)",
    "e: [] -> {} (unknown)",
    "c: null -> (none) (unknown)",
  ]);
});

test("an insertion or a removal in a list is one change, however long the list", () => {
  const items = Array.from({ length: 3000 }, (_, index) => index);
  const edited = items.toSpliced(2900, 1).toSpliced(5, 0, -1);
  expect(between({ items }, { items: edited })).toEqual([
    "items.5: (none) -> -1 (unknown)",
    "items.2900: 2900 -> (none) (unknown)",
  ]);
});

test("an item that moved down and was edited is matched with its old self", () => {
  const before = [{ name: "a", lr: 1 }];
  const after = [
    { name: "new", lr: 3 },
    { name: "a", lr: 2 },
  ];
  expect(between({ groups: before }, { groups: after })).toEqual([
    'groups.0: (none) -> {name: "new", lr: 3} (unknown)',
    "groups.1.lr: 1 -> 2 (unknown)",
  ]);
});

test("a key takes the impact that either side gives it, and the worse of two", () => {
  const tagged = (config, impact) => plan(config, { impact });
  const before = tagged(
    { gone: { x: 1, y: 2 }, a: 1, b: 1 },
    { "gone.x": "cosmetic", "gone.y": "checkpoint", a: "numerics" },
  );
  const after = tagged({ a: 2, b: 2, come: { x: 1 } }, { a: "cosmetic", b: "cosmetic", come: "resources" });
  expect(lines(before, after)).toEqual([
    "a: 1 -> 2 (numerics)",
    "b: 1 -> 2 (cosmetic)",
    "come.x: (none) -> 1 (resources)",
    "gone: {x: 1, y: 2} -> (none) (checkpoint)",
  ]);
});

test("an item of a list takes the list's impact", () => {
  const schema = z.strictObject({ tags: z.array(z.strictObject({ name: z.string() })).meta({ impact: "cosmetic" }) });
  expect(lines(plan({ tags: [] }, { schema }), plan({ tags: [{ name: "a" }] }, { schema }))).toEqual([
    'tags.0: (none) -> {name: "a"} (cosmetic)',
  ]);
});

test("the launcher, the task and the callbacks are compared, apart from a config's own keys of those names", () => {
  const others = { task: command(["false"]), launcher: { nodes: 2 }, callbacks: [finiteLoss()] };
  expect(lines(plan({}), plan({}, others))).toEqual([
    "launcher.nodes: 1 -> 2 (resources)",
    'task.argv.0: "true" -> "false" (numerics)',
    "callbacks.finiteLoss: (none) -> {} (cosmetic)",
  ]);
  const own = { launcher: 1, task: 1, callbacks: 1 };
  expect(diffPlans(plan(own), plan(own, others)).changes.map(({ path }) => path)).toEqual([
    "recipe.launcher.nodes",
    "recipe.task.argv.0",
    "recipe.callbacks.finiteLoss",
  ]);
});

test("a change names what set it, and the figures that follow are given before and after", async () => {
  const recipe = await loadRecipe("tiny_llama");
  const { changes, derived } = diffPlans(compile(recipe), compile(recipe, ["data.seq_length=64", "optim.clip_grad=2"]));
  expect(changes).toMatchObject([
    { path: "model.seq_length", from: "default", via: "${data.seq_length}" },
    { path: "data.seq_length", before: 32, after: 64, from: "data.seq_length=64", impact: "numerics" },
    { path: "optim.clip_grad", before: 1, after: 2 },
  ]);
  expect(derived.tokens_per_step).toEqual({ before: 256, after: 512 });
  expect(derived.parameters).toBeUndefined();
});

test("a long value is shown from where it differs, and a key stays on one line", () => {
  const [line] = between({ "a\nb": `${"x".repeat(500)}old` }, { "a\nb": `${"x".repeat(500)}new` });
  expect(line).toBe(`a\\nb: ...${"x".repeat(20)}old" -> ...${"x".repeat(20)}new" (unknown)`);
});

/** From the outside in. In each list, removals go first and from the end, since they count in the old list. */
function apply(config, changes) {
  const result = mapLeaves(config, (leaf) => leaf);
  const steps = changes.map(({ path, exact }) => ({ keys: splitPath(path), ...exact }));
  const removals = steps.filter(({ after }) => after === undefined).reverse();
  const ordered = [...removals, ...steps.filter(({ after }) => after !== undefined)];
  for (const { keys, before, after } of ordered.sort((a, b) => a.keys.length - b.keys.length)) {
    const last = keys.pop();
    let parent = result;
    for (const key of keys) {
      if (valueAt(parent, [key]) === undefined) setKey(parent, key, {});
      parent = valueAt(parent, [key]);
    }
    if (before !== undefined) expect(canonicalJson(valueAt(parent, [last]))).toBe(canonicalJson(before));
    if (Array.isArray(parent))
      parent.splice(last, before === undefined ? 0 : 1, ...(after === undefined ? [] : [after]));
    else if (after === undefined) delete parent[last];
    else setKey(parent, last, after);
  }
  return result;
}

test("a diff applied to A gives B", () => {
  // Few keys and values, so that the two sides have much in common.
  const key = fc.constantFrom("a", "b", "c.d", "0", "constructor");
  const scalar = fc.constantFrom(0, 1, float(1), 0.5, Number.NaN, 2n ** 60n, "", "1", true, null);
  const { mapping } = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 3 }, scalar, fc.array(tie("value"), { maxLength: 5 }), tie("mapping")),
    mapping: fc.dictionary(key, tie("value"), { maxKeys: 4, noNullPrototype: true }),
  }));
  const long = fc.record({ a: fc.array(fc.nat(40), { minLength: 220, maxLength: 300 }) }, { noNullPrototype: true });
  const holds = (a, b) => {
    const [before, after] = [plan(a), plan(b)];
    const { changes } = diffPlans(before, after);
    expect(canonicalJson(apply(exactConfig(before), changes))).toBe(canonicalJson(exactConfig(after)));
    expect(changes.length === 0).toBe(before.hash === after.hash);
    expect(diffPlans(after, plan(b)).changes).toEqual([]);
  };
  fc.assert(fc.property(mapping, mapping, holds), { seed: 3, numRuns: 300 });
  fc.assert(fc.property(long, long, holds), { seed: 3, numRuns: 3 });
});
