import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commit, git } from "../diff/support.ts";
import { root } from "../support/cli.ts";
import { localPipeline } from "./support.ts";

const EXAMPLE = { "recipes/flow.ts": readFileSync(join(root, "examples/pipeline/recipes/flow.ts"), "utf8") };
const refusal = async (flow, args = []) => (await flow.command(["plan", "flow", ...args], { exitCode: 2 })).stderr;

/** The line of the pipeline's file that holds this text, as an error names it. */
function lineOf(flow, text) {
  const lines = readFileSync(join(flow.dir, "recipes/flow.ts"), "utf8").split("\n");
  return `recipes/flow.ts:${lines.findIndex((line) => line.includes(text)) + 1}`;
}

test("a cycle is refused with the line of each of its edges", async () => {
  const flow = localPipeline(`
    a: call("m.f", { from: "" }).with({ from: "\${stage:b.dir}" }),
    b: { recipe: call("m.f"), after: ["a"] },`);
  const message = await refusal(flow);
  expect(message).toContain("a waits for b, and b waits for a");
  for (const edge of ["stage:b.dir", 'after: ["a"]']) expect(message).toContain(lineOf(flow, edge));
});

test.for([
  ['{ recipe: call("m.f"), after: ["pri"] }', "there is no stage pri. Did you mean pre?"],
  ['call("m.f", { from: "" }).with({ from: "${stage:pri.dir}" })', "there is no stage pri. Did you mean pre?"],
  ['call("m.f", { from: "" }).with({ from: "${stage:pre.best_chekpoint}" })', "Did you mean best_checkpoint?"],
  ['call("m.f", { from: "" }).with({ from: "${stage:post.dir}" })', "post waits for post"],
  ['{ recipe: call("m.f"), input: [] }', "a stage has no option input. Did you mean inputs?"],
  ['{ recipe: call("m.f"), after: "pre" }', "after must be a list of text"],
  ["3", "the stage post must be a recipe"],
])("the stage %s is refused with its line", async ([stage, expected]) => {
  const flow = localPipeline(`pre: call("m.f"),\npost: ${stage}`);
  const message = await refusal(flow);
  expect(message).toContain(expected);
  expect(message).toContain(lineOf(flow, "post:"));
});

test.for([
  [["pre.checkpoint.save_top_k=0"], "the stage pre keeps no best checkpoint", "stage:pre.best_checkpoint"],
  [["sft.checkpoint.save_top_k=0", "sft.checkpoint.save_last=false"], "sft saves no checkpoints", "stage:sft.last"],
  [["export.checkpoint=${stage:tokens.last_checkpoint}"], "the stage tokens saves no checkpoints"],
  [["sft.model.hidden_size=128"], "the weights of pre would not fit this model", "hidden_size: 64"],
  [["optim.lr=1"], "starts with a stage's name, as in tokens.optim.lr=1"],
  [["pre.optim.lrr=1"], "pre.optim.lrr"],
])("%s is refused before anything runs", async ([overrides, expected, line]) => {
  const flow = localPipeline("", EXAMPLE);
  const message = await refusal(flow, overrides);
  expect(message).toContain(expected);
  if (line) expect(message).toContain(lineOf(flow, line));
});

test("the mistakes of all stages are told at once", async () => {
  const message = await refusal(localPipeline("", EXAMPLE), ["pre.optim.lr=-1", "sft.trainer.max_iter=x"]);
  expect(message).toMatch(/pre\.optim\.lr.*sft\.trainer\.max_iter/s);
});

test("plan, explain, list and snapshot take a pipeline", async () => {
  const flow = localPipeline("", EXAMPLE);
  const { stages } = await flow.json(["plan", "flow", "sft.optim.lr=0.5"]);
  expect(Object.keys(stages)).toEqual(["tokens", "pre", "sft", "export", "eval"]);
  expect([stages.pre.plan.config.optim.lr, stages.sft.plan.config.optim.lr]).toEqual([0.003, 0.5]);
  expect((await flow.command(["explain", "flow", "sft.optim.lr"])).stdout).toContain(lineOf(flow, "lr: 1e-3"));
  expect((await flow.command(["list"])).stdout).toContain("stages: tokens, pre, sft, export, eval");

  await flow.command(["snapshot"]);
  await flow.command(["snapshot", "--check"]);
  flow.edit("recipes/flow.ts", "lr: 1e-3", "lr: 2e-3");
  const { all } = await flow.command(["snapshot", "--check"], { exitCode: 1 });
  expect([all.includes("flow.sft"), all.includes("flow.pre")]).toEqual([true, false]);
});

test("diff --base says which stages a change makes run again", async () => {
  const flow = localPipeline("", EXAMPLE);
  git(flow.dir, "init", "--initial-branch=main");
  commit(flow.dir);
  const diff = async (...flags) => (await flow.cli(["diff", "--base", "HEAD", ...flags])).stdout;
  flow.edit("recipes/flow.ts", "max_iter: 20,", "max_iter: 20, tensorboard: true,");
  expect(await diff()).not.toContain("would run again");
  flow.edit("recipes/flow.ts", "lr: 1e-3", "lr: 2e-3");
  const [, repeated] = (await diff()).split("stages that would run again:");
  expect(repeated.match(/flow\.\w+/g)).toEqual(["flow.sft", "flow.export", "flow.eval"]);
  expect(await diff("--format", "markdown")).toMatch(/run again.*`export` \| `it builds on sft`/s);
});

test("check finds a stage that names no stage of the pipeline", async () => {
  const flow = localPipeline("", EXAMPLE);
  flow.edit("recipes/flow.ts", "inputs: []", 'after: ["sfr"]');
  expect((await flow.command(["check"], { exitCode: 2 })).all).toContain(lineOf(flow, "sfr"));
});
