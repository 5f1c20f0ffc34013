import { join } from "node:path";
import { readPlan } from "recipe-run";
import { expect, test } from "vitest";
import { program } from "../api/project.ts";
import { project, succeeds } from "../launchers/slurm/project.ts";
import { folder, recipe, writeFiles } from "../support/cli.ts";
import { useCluster } from "../support/cluster.ts";
import { loopProject } from "../support/runs.ts";

const cluster = useCluster();

/** Launches, and gives the new runs with their plans. */
async function launched(dir, args, options) {
  const result = JSON.parse((await succeeds(recipe(dir, [...args, "--json"], options))).stdout);
  const runs = (result.runs ?? [result]).map((run) => ({ ...run, plan: readPlan(join(run.dir, "plan.json")) }));
  return { id: result.id, runs, varied: runs.map(({ sweep }) => sweep?.varied.join(" ")) };
}

async function refusal(dir, args, options) {
  const { exitCode, stderr } = await recipe(dir, args, options);
  expect(exitCode, stderr).toBe(2);
  return stderr;
}

const SHELL = (config, more = "") => `
import { command, defineRecipe } from "recipe-run";
export default defineRecipe({ task: command(["true"]), config: ${config}, ${more} });
`;

test("a run is repeated from its recorded code, and the repeats are averaged and exported", async () => {
  const dir = loopProject();
  const first = await launched(dir, ["run", "loop", "steps=2"]);
  writeFiles(dir, { "loop.py": "raise SystemExit(9)", "recipes/loop.ts": "broken(" });
  const again = await launched(dir, ["rerun", first.id, "-m", "lr=2,4,6"]);
  expect(again.runs.map(({ metrics }) => metrics.loss)).toEqual([1, 2, 3]);
  expect(again.runs[0].plan.overrides).toEqual(["steps=2", "lr=2"]);

  const runs = async (...flags) => (await succeeds(recipe(dir, ["runs", ...flags]))).stdout;
  expect(await runs("--sweep", "latest", "--over", "lr")).toMatch(/^3 +2 ± 1$/m);
  expect(await runs("--sweep", again.id, "--over", "lr", "--csv")).toContain("\n3,0,2,0,3,2,1,3");
  expect(await runs("--csv", "--sort", "loss", "--reverse", "-n", "1")).toMatch(/,sweep,lr,loss\n.*,6,3(\.0)?$/);
  expect(await refusal(dir, ["runs", "--over", "lr"])).toContain("--sweep ID");
  expect(await refusal(dir, ["runs", "--sweep", "none", "--over", "lr"])).toContain("No run of a sweep none");
});

test("a sweep is crossed with the new one, and a key that is set again is not repeated", async () => {
  const derive = "derive: ({ config }) => ({ sum: config.a + config.seed })";
  const dir = folder({ "recipe.yaml": "", "recipes/r.ts": SHELL('{ a: 0, b: "${a}", seed: 0 }', derive) });
  const first = await launched(dir, ["run", "r", "-m", "a=1,2"]);
  const crossed = await launched(dir, ["rerun", first.id, "-m", "seed=1,2"]);
  expect(crossed.varied).toEqual(["a=1 seed=1", "a=1 seed=2", "a=2 seed=1", "a=2 seed=2"]);
  expect(crossed.runs.map(({ plan }) => plan.derived.sum)).toEqual([2, 3, 3, 4]);
  expect((await launched(dir, ["rerun", crossed.id, "seed=7"])).varied).toEqual(["a=1", "a=2"]);

  const [point] = (await launched(dir, ["rerun", crossed.runs[1].id, "a=5"])).runs;
  expect([point.sweep, point.plan.config]).toEqual([null, { a: 5, b: 5, seed: 2 }]);
  const zipped = await launched(dir, ["rerun", point.id, "-m", "a=1,2", "seed=3,4", "--zip", "a,seed"]);
  expect(zipped.varied).toEqual(["a=1 seed=3", "a=2 seed=4"]);
  expect(await refusal(dir, ["rerun", point.id, "seed=1,2"])).toContain("needs -m");
  expect(await refusal(dir, ["rerun", first.id, "sed=1"])).toMatch(/point a=1 [\s\S]*Did you mean seed/);
});

test("a Hydra program keeps its recorded tree, and its points are numbered afresh", async () => {
  const dir = folder({
    "recipe.yaml": "",
    "conf/config.yaml": [
      "defaults: [{model: small}, {optional local: mine}, _self_]",
      "lr: 1",
      "num: ${hydra:job.num}",
      "hydra: {sweeper: {params: {lr: '1,2'}}}",
    ].join("\n"),
    "conf/model/small.yaml": "width: 1",
    "conf/model/wide.yaml": "width: 2",
    "app.py":
      'import hydra\n@hydra.main(config_path="conf", config_name="config", version_base=None)\ndef main(cfg):\n    return cfg.lr * cfg.model.width\nmain()\n',
  });
  const first = await launched(dir, ["run", "app.py", "-m"]);
  const later = {
    "conf/model/wide.yaml": "width: 9",
    "conf/model/new.yaml": "width: 9",
    "conf/local/mine.yaml": "x: 1",
  };
  writeFiles(dir, later);
  const again = await launched(dir, ["rerun", first.runs[1].id, "-m", "model=glob(*)"]);
  expect(again.runs.map(({ plan }) => plan.config)).toEqual([
    { model: { width: 1 }, lr: 2, num: 0 },
    { model: { width: 2 }, lr: 2, num: 1 },
  ]);
  expect(again.runs.map(({ metrics }) => metrics.result)).toEqual([2, 4]);
});

test("a rerun starts from the first attempt, although a resume took later code", async () => {
  const dir = folder({ "recipe.yaml": "", "recipes/r.ts": SHELL("{ a: 1, seed: 0 }") });
  const { id } = await launched(dir, ["run", "r"]);
  writeFiles(dir, { "recipes/r.ts": SHELL("{ a: 2, seed: 0 }") });
  await succeeds(recipe(dir, ["resume", id, "--current-code", "--allow-changes"]));
  expect((await launched(dir, ["rerun", id, "seed=1"])).runs[0].plan.config).toEqual({ a: 1, seed: 1 });
});

test("a value that the recorded recipe no longer gives must be given", async () => {
  const dir = folder({ "recipe.yaml": "", "recipes/r.ts": SHELL('{ a: process.env.A ?? "", b: "${a}", seed: 0 }') });
  const { id } = await launched(dir, ["run", "r"], { env: { A: "then" } });
  expect(await refusal(dir, ["rerun", id, "seed=1"])).toMatch(/does not give the plan that it ran with:\n +a\b/);
  const again = await launched(dir, ["rerun", id, "seed=1", "a=then"]);
  expect(again.runs[0].plan.config).toEqual({ a: "then", b: "then", seed: 1 });
});

test("a run without a recipe takes launcher keys only", async () => {
  const dir = folder({ "recipe.yaml": "", "recipes/r.ts": SHELL("{ seed: 0 }") });
  const { runs } = await launched(dir, ["run", "r"]);
  const { id } = await launched(dir, ["run", join(runs[0].dir, "plan.json")]);
  expect(await refusal(dir, ["rerun", id, "seed=1"])).toContain("you can change only launcher.* keys, and not seed");
  const again = await launched(dir, ["rerun", id, "-m", "launcher.max_restarts=1,2"]);
  expect(again.runs.map(({ plan }) => plan.launcher.max_restarts)).toEqual([1, 2]);
});

test("the library's rerun takes overrides, and does not drop what a program added to the recipe", async () => {
  const { losses, refused } = await program(
    loopProject(),
    `const loss = (status) => status.metrics.loss;
     const run = await launch(compile(loop, ["steps=1"]));
     await run.wait();
     const one = await (await run.rerun({ overrides: ["lr=5"] })).wait();
     const sweep = await launchSweep(loop, ["steps=1,2"]);
     await sweep.wait();
     const many = await (await sweep.rerun({ overrides: ["lr=2,6"] })).wait();
     const varied = await launch(compile(loop.with({ steps: 1 })));
     await varied.wait();
     return { losses: [one, ...many].map(loss), refused: await varied.rerun({ overrides: ["lr=5"] }).catch(String) };`,
  );
  expect(losses).toEqual([5, 2, 6, 1, 3]);
  expect(refused).toMatch(/does not give the plan that it ran with:\n +steps/);
});

test("a run on a cluster is repeated there, with its own callbacks", async () => {
  const { run, cli, runs } = project(cluster);
  await succeeds(run("job"));
  await cli(["rerun", "latest", "-m", "loss=1,99"]);
  expect(
    await Promise.all(
      runs()
        .slice(1)
        .map((point) => point.status()),
    ),
  ).toMatchObject([
    { place: "lab", state: "succeeded" },
    { place: "lab", state: "failed", message: "lossBelow: the loss is 99" },
  ]);
});
