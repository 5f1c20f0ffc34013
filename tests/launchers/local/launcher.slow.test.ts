import { chmodSync, existsSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder, recipe, until } from "../../support/cli.ts";
import { endless, events, living, loopProject, pidsOf, status, stepping } from "../../support/runs.ts";

const run = (dir, ...args) => recipe(dir, ["run", "loop", "--run-dir", "out", ...args]);
const commandRecipe = (script) =>
  `import { command, defineRecipe } from "recipe-run";
   export default defineRecipe({ task: command(["bash", ${JSON.stringify(script)}]), config: {} });`;

/** Stands in for the driver's tool, since the tests' machine has no GPU. */
function withGpus(count) {
  const dir = folder({ "nvidia-smi": `#!/bin/sh\nseq 0 ${count - 1}\n` });
  chmodSync(join(dir, "nvidia-smi"), 0o755);
  return { env: { PATH: `${dir}:${process.env.PATH}`, CUDA_VISIBLE_DEVICES: undefined } };
}

test("each rank gets torchrun's variables, its share of the threads, a log, and whole prefixed lines", async () => {
  const dir = loopProject({
    "recipes/env.ts": commandRecipe("env.sh"),
    "env.sh": 'printf "$RANK/$WORLD_SIZE"; sleep 0.3; echo " $LOCAL_RANK $MASTER_ADDR $OMP_NUM_THREADS"; printf end',
  });
  const result = await recipe(dir, ["run", "env", "launcher.nproc_per_node=2", "--run-dir", "out"]);
  const threads = Math.max(1, availableParallelism() >> 1);
  expect(result.exitCode).toBe(0);
  expect(result.stderr.split("\n")).toEqual(
    expect.arrayContaining([
      `[rank 0] 0/2 0 127.0.0.1 ${threads}`,
      `[rank 1] 1/2 1 127.0.0.1 ${threads}`,
      "[rank 1] end",
    ]),
  );
  expect(readFileSync(join(dir, "out/attempts/0/logs/rank-1.log"), "utf8")).toBe(`1/2 1 127.0.0.1 ${threads}\nend`);
});

test("in node mode one process starts, with no rank of its own", async () => {
  const dir = loopProject({ "recipes/env.ts": commandRecipe("env.sh"), "env.sh": 'echo "rank=$RANK node=$NODE_RANK"' });
  const result = await recipe(dir, ["run", "env", "launcher.nproc_per_node=2", "launcher.mode=node"]);
  expect(result.stderr.match(/rank=.*/g)).toEqual(["rank= node=0"]);
});

test("when one rank fails the rest stop, and the summary gives its exception, rank and log", async () => {
  const dir = loopProject();
  const result = await run(
    dir,
    ...endless,
    "launcher.nproc_per_node=3",
    "crash_at=20",
    "bad_rank=1",
    "child=true",
    "deaf=true",
  );
  expect(result.exitCode).toBe(1);
  expect(result.stdout).toContain("failed: rank 1 failed: ValueError: the loop broke");
  expect(result.stderr).toContain("rank 1's log: out/attempts/0/logs/rank-1.log");
  await expect.poll(() => living(pidsOf(join(dir, "out")))).toEqual([]);
});

test("a worker that exits without an exception is shown with its code and the end of its log", async () => {
  const dir = loopProject({ "recipes/bad.ts": commandRecipe("bad.sh"), "bad.sh": "echo last words; exit 7" });
  const result = await recipe(dir, ["run", "bad"]);
  expect(result.exitCode).toBe(1);
  expect(result.stdout).toContain("failed: rank 0 exited with code 7");
  expect(result.stderr).toContain("| last words");
});

test("Ctrl-C asks for a clean stop, which can be resumed, however long the grace is", async () => {
  const dir = loopProject();
  const launcher = run(dir, ...endless, "launcher.grace=30d");
  await stepping(join(dir, "out"));
  launcher.kill("SIGINT");
  const result = await launcher;
  expect(result.exitCode).toBe(130);
  expect(result.stderr).toContain("Continue it with: recipe resume");
  expect(events(join(dir, "out")).at(-1)).toMatchObject({ type: "train_end", reason: "SIGTERM" });
  expect((await status(dir, "out")).state).toBe("stopped");
});

test("a second Ctrl-C kills workers that do not stop", async () => {
  const dir = loopProject();
  const launcher = run(dir, ...endless, "deaf=true", "child=true");
  await stepping(join(dir, "out"));
  launcher.kill("SIGINT");
  await until(() => existsSync(join(dir, "out/attempts/0/stop.json")));
  launcher.kill("SIGINT");
  expect((await launcher).exitCode).toBe(130);
  await expect.poll(() => living(pidsOf(join(dir, "out")))).toEqual([]);
  expect((await status(dir, "out")).state).toBe("cancelled");
});

test("nothing outlives kill -9 of the launcher, and the run then reads as failed", async () => {
  const dir = loopProject();
  const launcher = run(dir, ...endless, "launcher.nproc_per_node=2", "deaf=true", "child=true");
  await until(() => existsSync(join(dir, "out/pids-1")) && pidsOf(join(dir, "out")).length === 4);
  launcher.kill("SIGKILL");
  await launcher;
  await expect.poll(() => living(pidsOf(join(dir, "out")))).toEqual([]);
  expect(await status(dir, "out")).toMatchObject({
    state: "failed",
    message: "the launcher was killed before the workers ended",
  });
  expect(JSON.parse((await recipe(dir, ["runs", "--json"])).stdout)[0].state).toBe("failed");
});

test("a failed callback ends the run while it goes, and is not restarted", async () => {
  const dir = loopProject();
  const result = await run(dir, ...endless, "nan_at=2", "launcher.max_restarts=2");
  expect(result.exitCode).toBe(1);
  expect(await status(dir, "out")).toMatchObject({
    state: "failed",
    attempt: 0,
    checks: [{ name: "finiteLoss", result: "failed" }, {}],
  });
});

test("a crash is restarted from the last checkpoint, as often as launcher.max_restarts allows", async () => {
  const dir = loopProject();
  expect((await run(dir, "crash_at=3", "bad_attempts=2", "launcher.max_restarts=2")).exitCode).toBe(0);
  expect(events(join(dir, "out"), 2, "step").map(({ step }) => step)).toEqual([3]);

  expect((await recipe(dir, ["run", "loop", "crash_at=3", "launcher.max_restarts=1"])).exitCode).toBe(1);
  expect(await status(dir)).toMatchObject({ state: "failed", attempt: 1, step: 2 });
});

test("a failed assertion in the worker is a verdict, and is not restarted", async () => {
  const dir = loopProject();
  await run(dir, "insane_at=2", "launcher.max_restarts=2");
  const { attempt, checks } = await status(dir, "out");
  expect(attempt).toBe(0);
  expect(checks).toContainEqual({ name: "sane", result: "failed", message: "step 2" });
});

test("a stalled run is ended with each rank's Python stack", async () => {
  const result = await run(loopProject(), "hang_at=2", "launcher.stall_timeout=4", "launcher.nproc_per_node=2");
  expect(result.exitCode).toBe(1);
  expect(result.stdout).toContain("stalled: nothing was reported for 4 s after step 1");
  for (const rank of [0, 1]) expect(result.stderr).toMatch(new RegExp(`\\[rank ${rank}\\].*in hang_here`));
});

test("a program that reports nothing is not taken for stalled", async () => {
  const dir = loopProject({ "recipes/quiet.ts": commandRecipe("quiet.sh"), "quiet.sh": "sleep 1" });
  expect((await recipe(dir, ["run", "quiet", "launcher.stall_timeout=0.1"])).exitCode).toBe(0);
});

test.each([
  ["launcher.gpus_per_node=4", 3, "launcher.gpus_per_node needs 4 GPUs, and this machine has 2"],
  ["launcher.requires.min_gpus=3", 3, "launcher.requires.min_gpus needs 3 GPUs"],
  ["launcher.requires.files=[data/none.bin]", 3, "data/none.bin does not exist"],
  ["launcher.nodes=2", 2, "Add --on CLUSTER"],
  ["note=${oc.env:RECIPE_T_UNSET}", 2, "RECIPE_T_UNSET"],
])("%s is refused before anything is made", async (override, exitCode, message) => {
  const dir = loopProject();
  const result = await recipe(dir, ["run", "loop", override], withGpus(2));
  expect(result.stderr).toContain(message);
  expect(result.exitCode).toBe(exitCode);
  expect(existsSync(join(dir, "runs"))).toBe(false);
});

test("a dry run prints each rank's command and environment, and makes nothing", async () => {
  const dir = loopProject();
  const { stdout } = await recipe(dir, ["run", "loop", "launcher.nproc_per_node=2", "+launcher.env.A=b", "--dry-run"]);
  expect(stdout).toContain("# Each worker sets A=b\n");
  expect(stdout).toMatch(
    /# rank 1\ncd .*\n {2}RANK=1 \\\n[\s\S]*WORLD_SIZE=2[\s\S]*python -u .*recipe_worker\/__main__\.py .*attempts\/0$/,
  );
  expect(existsSync(join(dir, "runs"))).toBe(false);
});

test("points run side by side on separate GPUs, and never more than fit", async () => {
  const dir = loopProject({
    "recipes/gpu.ts": commandRecipe("gpu.sh"),
    // A point waits for a second one, and fails if its GPU is taken.
    "gpu.sh": `mkdir "held-$CUDA_VISIBLE_DEVICES" || exit 1; touch "seen-$CUDA_VISIBLE_DEVICES"
      until [ -e seen-0 ] && [ -e seen-1 ]; do sleep 0.05; done; sleep 0.2; rmdir "held-$CUDA_VISIBLE_DEVICES"`,
  });
  const result = await recipe(dir, ["run", "gpu", "-m", "+point=range(5)", "--max-parallel", "3"], withGpus(2));
  expect(result.stdout).toContain("5 succeeded");
  expect(
    readdirSync(dir)
      .filter((name) => name.startsWith("seen-"))
      .sort(),
  ).toEqual(["seen-0", "seen-1"]);
});

test("twenty launches in the same instant get twenty folders and twenty ports", async () => {
  const dir = loopProject({
    "recipes/port.ts": commandRecipe("port.sh"),
    "port.sh":
      'mkdir -p ports; touch "ports/$MASTER_PORT-$$"; until [ "$(ls ports | wc -l)" = 20 ]; do sleep 0.5; done',
  });
  const results = await Promise.all(Array.from({ length: 20 }, () => recipe(dir, ["run", "port"])));
  expect(results.map(({ exitCode }) => exitCode)).toEqual(Array(20).fill(0));
  expect(readdirSync(join(dir, "runs/port"))).toHaveLength(20);
  expect(new Set(readdirSync(join(dir, "ports")).map((name) => name.split("-")[0])).size).toBe(20);
});

test("a command does not wait for ever for a restarted run whose folder has been deleted", async () => {
  const dir = loopProject();
  const running = run(dir, ...endless, "crash_at=1", "bad_attempts=1", "launcher.max_restarts=1");
  let said = "";
  running.stderr.on("data", (text) => (said += text));
  await until(() => said.includes("restarted as attempt 1"));
  await stepping(join(dir, "out"), 1);
  renameSync(join(dir, "out"), join(dir, "gone"));
  expect((await running).exitCode).not.toBe(0);
}, 120_000);
