import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { suspects } from "../rehearse/project.ts";
import { devPython, until, writeFiles } from "../support/cli.ts";
import { clusterHome, useCluster } from "../support/cluster.ts";
import { example, HELD_STEP, hold } from "../support/examples.ts";

const lastLoss = (output) => Number(/last validation loss was (\S+)/.exec(output)[1]);

/** What the program finds when Hydra alone runs it. */
async function plainResult(overrides) {
  const { stdout } = await execa(devPython, ["train.py", ...overrides], { cwd: example("hydra-lightning").dir });
  return lastLoss(stdout);
}

test("a sweep gives Hydra's results, with test metrics, the log file and the best point", async () => {
  const project = example("hydra-lightning");
  const [{ all }, plain] = await Promise.all([
    project.command(["run", "train.py", "-m", "optimizer=adamw,sgd", "--run-dir", "sweep"]),
    plainResult(["optimizer=sgd"]),
  ]);
  const points = JSON.parse((await project.command(["runs", "--json", "--sort", "val/loss"])).stdout);
  expect(points.map(({ state, step }) => [state, step])).toEqual(Array(2).fill(["succeeded", 24]));
  expect(all).toMatch(/step +loss +val\/loss +test\/loss +result/);
  expect(all).toContain(`best: ${points[0].id} `);
  const sgd = points.find(({ id }) => project.read(join("sweep", id, "config.yaml")).includes("SGD"));
  expect((await project.status(sgd.id)).metrics.result).toBeCloseTo(plain, 4);
  expect(lastLoss(project.read(join("sweep", sgd.id, "wave.log")))).toBe(plain);
});

test("rehearse passes the loader that has a state_dict, and catches the one that has none", async () => {
  const project = example("hydra-lightning");
  const [, plain] = await Promise.all([
    project.command(["rehearse", "train.py"]),
    project.command(["rehearse", "train.py", "loader=plain"], 1),
  ]);
  expect(suspects(plain.all)).toEqual(["the data position"]);
});

test.each(["ddp", "ddp_spawn"])("two ranks under %s stop, resume and end as under Hydra", async (strategy) => {
  const project = example("hydra-lightning");
  const overrides = ["trainer.devices=2", `+trainer.strategy=${strategy}`];
  const stopped = await project.interrupt("run", ["train.py", ...overrides]);
  expect([stopped.state, stopped.step]).toEqual(["stopped", HELD_STEP]);
  expect((await project.command(["resume", "run"])).all).toContain("last.ckpt");
  const { state, step, metrics } = await project.status("run");
  expect([state, step, metrics.result]).toEqual(["succeeded", 24, expect.closeTo(await plainResult(overrides), 4)]);
  expect(project.events("run", "step", [0, 1])).toHaveLength(24);
});

test("the recipe that init writes runs with devices=auto, and passes when it stops early", async () => {
  const project = example("hydra-lightning");
  const stopper = "{ _target_: lightning.pytorch.callbacks.EarlyStopping, monitor: val/loss, mode: max, patience: 1 }";
  project.plant("conf/config.yaml", "  callbacks:\n", `  callbacks:\n    - ${stopper}\n`);
  await project.command(["init", "train.py"]);
  const { state, step, warnings } = await project.run("run", ["train", "trainer.devices=auto", "trainer.max_steps=99"]);
  expect([state, step, warnings]).toEqual(["succeeded", 32, []]);
});

describe("on a cluster", () => {
  const cluster = useCluster({
    slurmConf: [
      "PreemptType=preempt/partition_prio",
      "PreemptMode=REQUEUE",
      "PartitionName=spot Nodes=ALL PriorityTier=0 GraceTime=60",
    ],
  });

  test("two nodes survive a preemption, and end as two ranks do under Hydra", async () => {
    const project = example("hydra-lightning");
    writeFiles(project.dir, { "recipe.yaml": JSON.stringify({ clusters: { lab: cluster.settings() } }) });
    const args = ["train.py", "--on", "lab", "launcher.partition=spot", "+trainer.num_nodes=2", hold];
    let ended = false;
    const running = project.run("run", args).finally(() => {
      ended = true;
    });
    await until(async () => ended || (await cluster.asUser(`find ${clusterHome} -name held -print -delete`)));
    await cluster.asUser("sbatch -N 2 --exclusive -o /dev/null --wrap true");
    const [{ state, step, attempt, metrics }, plain] = await Promise.all([running, plainResult(["trainer.devices=2"])]);
    expect([state, step, attempt, metrics.result]).toEqual(["succeeded", 24, 1, expect.closeTo(plain, 4)]);
    expect(project.events("run", "train_start", [1])[0].step).toBe(HELD_STEP);
  });
});
