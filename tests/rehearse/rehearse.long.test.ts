import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { recipe, until, writeFiles } from "../support/cli.ts";
import { clusterHome, useCluster } from "../support/cluster.ts";
import { loops, suspects } from "./project.ts";

test.each([
  ["scheduler", "the learning-rate scheduler"],
  ["data", "the data position"],
  ["random", "the random state"],
])("a loop that forgets its %s is told so", async (forget, part) => {
  const output = await loops().rehearse(["loop", `forget=${forget}`], 1);
  expect(output).toContain("first differs at step 6, after the preemption at step 5");
  expect(suspects(output)).toEqual([part]);
});

test.each([
  ["optimizer", "the optimizer's state"],
  ["scheduler", "the learning-rate scheduler"],
  ["data", "the data position"],
  ["random", "the random state"],
])("a PyTorch loop that forgets its %s is told so", async (forget, part) => {
  expect(suspects(await loops().rehearse(["torch_loop", `forget=${forget}`], 1))).toEqual([part]);
});

test("a loop that never loads its checkpoint is inconclusive", async () => {
  const project = loops();
  const output = await project.rehearse(["loop", "forget=checkpoint"], 3);
  expect(output).toContain("inconclusive: no checkpoint was resumed. The program saved one, but started again");
  expect(project.runs()).toEqual([]);
});

test("a loop that crashes as it loads its checkpoint fails, with the traceback", async () => {
  const output = await loops().rehearse(["loop", "forget=key"], 1);
  expect(output).toContain(
    "failed: after the preemption at step 5, the resumed run ended before step 12: rank 0 failed: KeyError",
  );
  expect(output).toContain('print(saved["epoch"])');
});

test("a loop that does not stop on a preemption passes from its regular checkpoint, with a warning", async () => {
  const output = await loops().rehearse(["loop", "forget=stop", "--steps", "16"], 0);
  expect(output).toContain("After the kill -9 at step 13, it resumed from step 12.");
  expect(output).toContain("warning: The program did not save and stop on the preemption at step 6");
});

test("a program is kept from its trackers, whatever the environment and the recipe say", async () => {
  const project = loops({
    "recipes/env.ts": `import { command, defineRecipe } from "recipe-run";
      export default defineRecipe({
        task: command(["sh", "-c", "env > $SEEN"]),
        config: {},
        launcher: { env: { WANDB_MODE: "online" } },
      });`,
  });
  const env = { SEEN: join(project.dir, "seen"), MLFLOW_TRACKING_URI: "sqlite:///real.db", MLFLOW_RUN_ID: "real" };
  expect(await project.rehearse(["env"], 3, { env })).toContain("inconclusive: the program reported no steps.");
  const seen = readFileSync(env.SEEN, "utf8");
  expect(seen).toMatch(/^WANDB_MODE=disabled$/m);
  expect(seen).toMatch(/^MLFLOW_TRACKING_URI=file:\/\/.*\/runs\/env\/[^/]+\/mlruns$/m);
  expect(seen).toMatch(/^MLFLOW_RUN_ID=$/m);
});

describe("on a cluster", () => {
  const cluster = useCluster();
  const onCluster = () => {
    const project = loops();
    writeFiles(project.dir, { "recipe.yaml": JSON.stringify({ clusters: { lab: cluster.settings() } }) });
    return project;
  };
  // Slurm lists a job that has ended as completing for a moment more.
  const leftovers = () =>
    cluster.asUser(`squeue --me --noheader --states=pending,running; find ${clusterHome}/recipe/runs -mindepth 2`);

  test("a correct loop passes through a real requeue, and leaves no run there", async () => {
    const project = onCluster();
    const output = await project.rehearse(["loop", "--on", "lab", "launcher.nodes=2"], 0);
    expect(output).toContain("After the preemption at step 5, it resumed from step 5.");
    expect(output).toContain("After the kill -9 at step 9, it resumed from step 8.");
    expect([project.runs(), await leftovers()]).toEqual([[], ""]);
  });

  test("Ctrl-C leaves no job and no run", async () => {
    const project = onCluster();
    const running = recipe(project.dir, ["rehearse", "loop", "hang_at=3", "--on", "lab"], { all: true });
    await until(async () => running.exitCode !== null || (await cluster.asUser(`find ${clusterHome} -name hanging`)));
    running.kill("SIGINT");
    const { exitCode, all } = await running;
    expect(exitCode, all).toBe(130);
    expect([project.runs(), await leftovers()]).toEqual([[], ""]);
  });
});
