import { readFileSync } from "node:fs";
import { compile } from "recipe-run";
import { afterEach, expect, test, vi } from "vitest";
import tinyMoe from "../../recipes/tiny_moe.ts";
import { buildProgram } from "../../src/cli/program.ts";
import { folder, recipe, writeFiles } from "../support/cli.ts";

afterEach(() => vi.restoreAllMocks());

/** The command, in this process: there are too many cases to start one for each. */
async function layoutJson(args) {
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  vi.spyOn(process.stderr, "write").mockReturnValue(true);
  await (await buildProgram((name) => name === "layout")).parseAsync(["layout", ...args, "--json"], { from: "user" });
  return JSON.parse(write.mock.lastCall[0]);
}

const lines = readFileSync(new URL("../fixtures/ranks.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n");

test.each(lines.map((line) => JSON.parse(line)))(
  "$world_size ranks at tp $tp, pp $pp, cp $cp, ep $ep, etp $etp in $order are as in Megatron-Core",
  async ({ kind: _, world_size, groups, error, ...parallel }) => {
    const overrides = Object.entries(parallel).map(([key, value]) => `parallel.${key}=${value}`);
    const result = layoutJson(["--world-size", String(world_size), ...overrides]);
    if (error) await expect(result).rejects.toMatchObject({ exitCode: 2 });
    else expect(await result).toEqual({ groups });
  },
);

test("ranks are drawn on their nodes, with a warning when a tensor-parallel group crosses them", async () => {
  const args = ["layout", "tiny_llama", "launcher.nodes=2", "launcher.gpus_per_node=2"];
  const crossing = await recipe(folder(), [...args, "parallel.tp=4"]);
  expect(crossing.stdout).toBe(
    [
      "4 ranks = tp 4 x cp 1 x dp 1 x pp 1",
      "",
      "node 0  rank  0  1",
      "        tp    0  1",
      "",
      "node 1  rank  2  3",
      "        tp    2  3",
    ].join("\n"),
  );
  expect(crossing.stderr).toContain("crosses nodes");
  expect(await recipe(folder(), [...args, "parallel.tp=2"])).toMatchObject({ exitCode: 0, stderr: "" });
});

test("the suggestions are exactly the layouts that compile, each with the plan's estimate", async () => {
  // The layout on the command line is impossible, which is when people ask.
  const given = ["launcher.nproc_per_node=4", "parallel.tp=3"];
  const { layouts } = JSON.parse(
    (await recipe(folder(), ["layout", "tiny_moe", ...given, "--suggest", "--json"])).stdout,
  );
  const axes = ["tp", "cp", "pp", "ep", "dp_replicate"];
  const nameOf = (sizes) => axes.map((axis) => `parallel.${axis}=${sizes[axis]}`).join(" ");
  for (const layout of layouts) {
    const { config, derived } = compile(tinyMoe, [...given, ...layout.overrides]);
    expect([nameOf(config.parallel), derived.memory_gib_per_rank]).toEqual([
      nameOf(layout),
      layout.memory_gib_per_rank,
    ]);
  }
  const all = axes.reduce(
    (some, axis) => some.flatMap((sizes) => [1, 2, 4].map((size) => ({ ...sizes, [axis]: size }))),
    [{}],
  );
  const legal = all.map(nameOf).filter((name) => {
    try {
      return compile(tinyMoe, [...given, ...name.split(" ")]);
    } catch {
      return false;
    }
  });
  expect(legal.length).toBeGreaterThan(10);
  expect(layouts.map(nameOf).sort()).toEqual(legal.sort());
});

test("a stored plan's layouts are marked by whether they fit the GPU", async () => {
  const dir = folder();
  writeFiles(dir, { "plan.json": (await recipe(dir, ["plan", "llama3_8b", "--json"])).stdout });
  const { world_size, layouts } = await layoutJson([
    `${dir}/plan.json`,
    "--suggest",
    "--world-size",
    "16",
    "--gpu-memory",
    "40GB",
  ]);
  expect(world_size).toBe(16);
  expect(new Set(layouts.map(({ fits }) => fits))).toEqual(new Set([true, false]));
  for (const { fits, memory_gib_per_rank } of layouts) expect(fits).toBe(memory_gib_per_rank <= 40);
});

test.each([
  [["--suggest"], "--suggest needs a recipe"],
  [["tiny_llama", "--suggest", "--world-size", "7"], "No layout of 7 ranks is legal"],
  [["plain.yaml"], "not made by trainingRecipe"],
  [["--world-size", "0"], "whole number"],
])("layout %j is refused", async (args, message) => {
  const { exitCode, stderr } = await recipe(folder({ "plain.yaml": "a: 1" }), ["layout", ...args]);
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining(message)]);
});
