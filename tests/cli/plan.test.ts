import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { folder, recipe, writeFiles } from "../support/cli.ts";

const dir = folder({
  "recipes/mine.ts": `import { defineRecipe, pythonFunction, target, z } from "recipe-run";

const Net = target("my.Net", z.strictObject({ width: z.int().default(8).meta({ description: "Hidden units.", impact: "checkpoint" }) }));

/** My own network. It is small. */
export default defineRecipe({
  task: pythonFunction("my.train"),
  config: {
    model: Net({ width: 16 }),
    size: "\${model.width}",
    out: "\${oc.env:OUT,here}",
  },
  groups: { scale: { wide: { model: { width: 64 } } } },
});`,
  "recipes/broken.ts": "export default nothing;",
});
const json = async (...args) => JSON.parse((await recipe(dir, [...args, "--json"])).stdout);

test("plan shows the config, what overrides and references set, and how it will run", async () => {
  const { stdout } = await recipe(dir, ["plan", "mine", "model.width=32", "launcher.time=4h"]);
  expect(stdout.replace(/[\da-f]{12}$/, "HASH")).toMatchInlineSnapshot(`
    "# mine model.width=32 launcher.time=4h
    model:
      _target_: my.Net
      width: 32  # model.width=32
    size: 32  # \${model.width}
    out: "\${oc.env:OUT,here}"

    task      my.train(config)
    launcher  1 node x 1 rank  time=4h
    hash      HASH"
  `);
});

test("overrides apply left to right, whether bare, behind -o or after --", async () => {
  const args = [
    "plan",
    "--json",
    "-o",
    "size=1",
    "mine",
    "size=2",
    "--override=size=3",
    "size=1",
    "-osize=5",
    "--",
    "size=6",
  ];
  const { overrides } = JSON.parse((await recipe(dir, args)).stdout);
  expect(overrides).toEqual(["size=1", "size=2", "size=3", "size=1", "size=5", "size=6"]);
});

test("a bad config gets all its problems at once, with exit 2, no stack trace and nothing created", async () => {
  const empty = folder();
  const overrides = [
    "launcher.nproc_per_node=4",
    "data.micro_batch_size=5",
    "data.global_batch_size=64",
    "max_iter=5",
    "experiment=ful",
  ];
  const { exitCode, stdout, stderr } = await recipe(empty, ["plan", "small_llama", ...overrides]);
  expect([exitCode, stdout, readdirSync(empty)]).toEqual([2, "", []]);
  expect(stderr).toMatch(/3 problems.*Did you mean full\?.*Did you mean trainer.max_iter\?.*5 x 4.*60 or 80/s);
  expect(stderr).not.toMatch(/^\s+at /m);
});

test("plan -m shows what varies with the total tokens, or one plan a line", async () => {
  const sweep = [
    "plan",
    "tiny_llama",
    "-m",
    "trainer.max_iter=5,10",
    "optim.lr=1e-3,2e-3",
    "--zip",
    "trainer.max_iter,optim.lr",
  ];
  const { stdout } = await recipe(dir, sweep);
  expect(stdout).toMatch(
    /^# +trainer.max_iter +optim.lr +tokens +hash\n0 +5 +1e-3 +1,280 .*\n1 +10 +2e-3 +2,560 .*\n\n2 points, 3,840 tokens in all$/,
  );
  const lines = (await recipe(dir, [...sweep, "--json"])).stdout.split("\n");
  expect(lines.map((line) => JSON.parse(line).config.optim.scheduler.max_steps)).toEqual([5, 10]);
});

test("explain gives a key's history and follows its references, from a stored plan too", async () => {
  expect((await recipe(dir, ["explain", "mine", "size", "scale=wide"])).stdout).toMatchInlineSnapshot(`
    "size = 64
      impact  unknown
      set by  recipes/mine.ts:10  "\${model.width}"

    It follows model.width = 64
      Hidden units.
      impact  checkpoint
      set by  recipes/mine.ts:13  64
      before  recipes/mine.ts:9   16
      before  default             8"
  `);
  writeFiles(dir, { "stored.json": (await recipe(dir, ["plan", "mine", "--json"])).stdout });
  expect(await json("explain", "stored.json", "model.width")).toMatchObject({
    value: 16,
    impact: "checkpoint",
    origins: [{ from: "default" }, { from: "recipes/mine.ts:9" }],
  });
  expect((await recipe(dir, ["explain", "mine", "model.widht"])).stderr).toContain("Did you mean model.width?");
});

test("schema joins builders' schemas, literals' kinds and the launcher's keys", async () => {
  const { properties } = await json("schema", "mine");
  expect(properties.model).toMatchObject({
    additionalProperties: false,
    properties: { width: { type: "integer", default: 8, description: "Hidden units.", impact: "checkpoint" } },
  });
  expect(properties.launcher.properties.nodes.type).toBe("integer");
});

test("list gives each recipe's summary and groups, and names a broken one", async () => {
  const [broken, mine, ...shipped] = await json("list");
  expect(broken.error).toContain("recipes/broken.ts:1: ReferenceError");
  expect(mine).toEqual({
    name: "mine",
    file: "recipes/mine.ts",
    shipped: false,
    description: "My own network.",
    groups: { scale: ["wide"] },
  });
  expect(shipped).toContainEqual(expect.objectContaining({ name: "small_llama", groups: { experiment: ["full"] } }));
});
