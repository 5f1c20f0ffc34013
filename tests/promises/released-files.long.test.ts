// What the first release stored must open, match and resume.
import { cpSync, existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { folder, recipe, until, writeFiles } from "../support/cli.ts";
import { curve, example, HELD_STEP, hold } from "../support/examples.ts";
import { commitAll, events, loopProject, status } from "../support/runs.ts";
import { startUi } from "../support/ui.ts";
import { jsonOf, outputOf, useRelease } from "./release.ts";

const release = useRelease();

const essentials = ({ id, state, step, attempt, metrics, checks }) => ({
  ...{ id, state, step, attempt, metrics },
  checks: checks.map(({ name, result }) => [name, result]),
});

test("runs and a sweep open as the release saw them, and the failed ones resume", async () => {
  const dir = loopProject();
  const [then, now] = [release.recipe, recipe].map((build) => (args) => build(dir, args));
  await outputOf(then(["run", "loop", "--run-dir", "finished"]));
  await outputOf(then(["run", "loop", "crash_at=3", "bad_attempts=1", "--run-dir", "crashed"]), 1);
  await outputOf(then(["run", "loop", "nan_at=2", "--run-dir", "diverged"]), 1);
  await outputOf(then(["run", "loop", "-m", "crash_at=0,2", "bad_attempts=1"]), 1);

  const listed = await jsonOf(then(["runs", "--json"]));
  const states = listed.map(({ state }) => state);
  expect(states).toEqual(["failed", "succeeded", "failed", "failed", "succeeded"]);
  const ui = await startUi(dir);
  expect((await jsonOf(now(["runs", "--json"]))).map(essentials)).toEqual(listed.map(essentials));
  await outputOf(now(["report", ...listed.map(({ id }) => id), "--to", "report.html"]));
  const pages = [readFileSync(join(dir, "report.html"), "utf8"), (await ui.get("/")).text];
  for (const { id, state } of listed) {
    for (const page of pages) expect(page).toContain(id.slice(0, 22));
    expect(await outputOf(now(["logs", id]))).toContain("hello from 0 in attempt 0");
    await outputOf(now(["verify", id]), state === "succeeded" ? 0 : 1);
  }
  expect((await ui.get(`/runs/${listed[3].id}`)).text).toContain("the loop broke");

  await outputOf(now(["resume", "crashed"]));
  expect(events(join(dir, "crashed"), 1, "step")).toMatchObject([{ step: 3, loss: 1 / 3 }]);
  const sweep = await jsonOf(now(["resume", listed[0].sweep.id, "--failed", "--json"]));
  expect(sweep.runs.at(-1)).toMatchObject({ state: "succeeded", attempt: 1, step: 3 });
  await outputOf(now(["rerun", "finished", "--run-dir", "again"]));
  await outputOf(now(["diff", "finished", "again", "--exit-code"]));
});

test("the golden plans that the release shipped still match its recipes", async () => {
  const dir = folder({ "recipe.yaml": "" });
  for (const name of ["recipes", "snapshots"]) cpSync(join(release.dir, name), join(dir, name), { recursive: true });
  expect(await outputOf(recipe(dir, ["snapshot", "--check"]))).toContain("9 plans");
});

test.each([
  ["examples/plain-loop", "regression", "launcher.nproc_per_node=2"],
  ["examples/hydra-app", "descent", "optimizer=momentum"],
  ["examples/lightning", "regression", "trainer.devices=2"],
  ["examples/transformers", "counting", "args.learning_rate=1.0"],
  ["tests/fixtures/template", "configs/train.yaml", "experiment=wide", "--allow-missing"],
  ["recipes", "qwen2_5_7b", "experiment=finetune"],
])("a plan that was saved in %s has today's hash, and no difference from today's", async (project, ...args) => {
  const dir = folder({ "recipe.yaml": "" });
  cpSync(join(release.dir, project), dir, { recursive: true });
  const [then, now] = await Promise.all(
    [release.recipe, recipe].map((build) => outputOf(build(dir, ["plan", ...args, "--json"]))),
  );
  writeFiles(dir, { "then.json": then, "now.json": now });
  expect(JSON.parse(now).hash).toBe(JSON.parse(then).hash);
  await outputOf(recipe(dir, ["diff", "then.json", "now.json", "--exit-code"]));
});

test("a saved plan runs", async () => {
  const dir = loopProject();
  writeFiles(dir, { "saved.json": await outputOf(release.recipe(dir, ["plan", "loop", "lr=6", "--json"])) });
  const run = await jsonOf(recipe(dir, ["run", "saved.json", "--json"]));
  expect(run).toMatchObject({ state: "succeeded", metrics: { loss: 2 } });
});

test("generated code is up to date, type-checks, matches its golden plans and runs", async () => {
  const dir = folder();
  cpSync(join(release.dir, "tests/fixtures/bind"), dir, { recursive: true });
  await outputOf(release.recipe(dir, ["init"]));
  await outputOf(release.recipe(dir, ["bind", ...["Net", "Training", "Limits"].map((name) => `shop.models.${name}`)]));
  await outputOf(release.recipe(dir, ["eject", "small_llama", "optim.lr=1e-4", "launcher.time=4h", "--to", "long"]));
  await outputOf(release.recipe(dir, ["snapshot"]));
  await commitAll(dir);

  expect(await outputOf(recipe(dir, ["bind", "--check"]))).toContain("Net, Training, Limits");
  expect(await outputOf(recipe(dir, ["check"]))).toContain("3 recipes");
  await outputOf(recipe(dir, ["snapshot", "--check"]));
  await outputOf(recipe(dir, ["diff", "--base", "HEAD", "--exit-code"]));
  await outputOf(recipe(dir, ["run", "hello"]));
});

test("settings with every key of the release ask Slurm for the same job", async () => {
  const dir = loopProject({
    ssh_config: "ProxyCommand false",
    "recipe.yaml": `
runs_dir: out
code: { include: [build/*.so], exclude: ["*.ipynb", docs/] }
clusters:
  lab:
    ssh: { host: cluster, config: ./ssh_config, transport: openssh }
    dir: /scratch/me/recipe
    setup: [module load cuda]
    vars: { data: /datasets }
    links: { data: /scratch/me/data }
    time: 2-12
    partition: gpu
    account: "007"
    qos: high
    constraint: a100
    cpus_per_task: 4
    mem: 64G
    container: { runtime: pyxis, image: torch.sqsh, mounts: ["/datasets:/data:ro"] }
    sbatch: { exclusive: true, mail-type: END }
    srun: { cpu-bind: none }
    python: /opt/venv/bin/python
    env: { NCCL_DEBUG: WARN }
    signal: USR2
    grace: 5m
    max_requeues: 3`,
  });
  const args = ["run", "loop", "--on", "lab", "launcher.nodes=2", "note=${cluster:data}", "--dry-run"];
  const [then, now] = await Promise.all([release.recipe, recipe].map((build) => outputOf(build(dir, args))));
  // Paths hold the run's id, which is new each time.
  const directives = (script) => script.match(/^#SBATCH .*/gm).filter((line) => !/\d{8}-\d{6}/.test(line));
  expect(directives(then)).toContain("#SBATCH --account=007");
  expect(directives(now)).toEqual(directives(then));
  for (const text of ["module load cuda", "torch.sqsh", "cpu-bind=none", "NCCL_DEBUG"]) expect(now).toContain(text);
});

describe.concurrent("training that the release began", () => {
  test("by the built-in trainer goes on with the losses of the release's unbroken run", async () => {
    // A checkpoint holds a digest of its data and a position in it, so each kind of file takes part.
    const text = readFileSync(join(release.dir, "data/sample.txt"), "utf8");
    const records = text.split("\n").map((line) => `${JSON.stringify({ text: line })}\n`);
    const dir = folder({ "windows.txt": `\uFEFF${text.replaceAll("\n", "\r\n")}`, "lines.jsonl": records.join("") });
    const begin = [
      ...["run", "tiny_moe", "data.paths=[windows.txt,lines.jsonl]"],
      ...["trainer.device=cpu", "trainer.max_iter=6", "trainer.val_check_interval=2"],
    ];
    await outputOf(release.recipe(dir, [...begin, "--run-dir", "unbroken"]));
    await outputOf(release.recipe(dir, [...begin, "trainer.stop_on_step=3", "--run-dir", "stopped"]));
    await outputOf(recipe(dir, ["verify", "stopped"]));
    await outputOf(recipe(dir, ["resume", "stopped"]));
    const unbroken = events(join(dir, "unbroken"), 0, "step").slice(3);
    expect(curve(events(join(dir, "stopped"), 1, "step"))).toEqual(
      unbroken.map(({ step, loss, lr }) => [step, expect.closeTo(loss, 5), lr]),
    );
    await outputOf(recipe(dir, ["verify", "stopped"]));
  });

  /** A copy of one of the release's examples, with a run called `cancelled` that has saved a checkpoint. */
  async function cancelledExample(name, recipeName) {
    const project = example(name);
    const { dir } = project;
    cpSync(join(release.dir, "examples", name), dir, { recursive: true });
    const running = release.recipe(dir, ["run", recipeName, hold, "--run-dir", "cancelled"]);
    await until(() => existsSync(join(dir, "cancelled/held")) || running.exitCode !== null, "the held step", 600);
    await outputOf(release.recipe(dir, ["cancel", "cancelled"]));
    await running;
    expect(await status(dir, "cancelled")).toMatchObject({ state: "cancelled", step: HELD_STEP });
    return project;
  }

  test.each([
    ["plain-loop", "regression"],
    ["transformers", "counting"],
  ])("in its example %s goes on with the losses of an unbroken run", async (name, recipeName) => {
    const project = await cancelledExample(name, recipeName);
    await project.command(["resume", "cancelled"]);
    expect(await project.run("unbroken", [recipeName])).toMatchObject({ state: "succeeded", step: 12 });
    expect(curve(project.events("cancelled", "step", [0, 1]))).toEqual(curve(project.events("unbroken", "step")));
  });

  // This example's loader has no state, so Lightning begins the epoch's data again, and an unbroken run differs.
  test("in its example lightning goes on as it does under the release", async () => {
    const project = await cancelledExample("lightning", "regression");
    // Both resume at the same path, because Lightning forgets its checkpoints when their folder moves.
    const [run, spare] = [join(project.dir, "cancelled"), join(folder(), "spare")];
    cpSync(run, spare, { recursive: true, preserveTimestamps: true });
    await outputOf(release.recipe(project.dir, ["resume", "cancelled"]));
    const then = curve(events(run, 1, "step"));
    rmSync(run, { recursive: true });
    renameSync(spare, run);
    await project.command(["resume", "cancelled"]);
    expect(then).toHaveLength(12 - HELD_STEP);
    expect(curve(events(run, 1, "step"))).toEqual(then);
  });
});
