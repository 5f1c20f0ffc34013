import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { project, succeeds } from "../launchers/slurm/project.ts";
import { devPython, folder, root } from "../support/cli.ts";
import { useCluster } from "../support/cluster.ts";

const cluster = useCluster({
  slurmConf: [
    "PreemptType=preempt/partition_prio",
    "PreemptMode=REQUEUE",
    "PartitionName=low Nodes=node1 PriorityTier=0",
  ],
});

const having = (settings) => ({ env: { XDG_CONFIG_HOME: folder({ "recipe/recipe.yaml": JSON.stringify(settings) }) } });

async function readBoard(runDir) {
  const reader = join(root, "tests/audience/read_trackers.py");
  const { stdout } = await execa(devPython, [reader, "tensorboard", join(runDir, "audience/tensorboard")]);
  const { metrics, state } = JSON.parse(stdout);
  return [metrics.loss.map(([step]) => step), state];
}

test.concurrent("a preempted job tells of each event once, and continues its tracker run", async () => {
  const command = ["sh", "-c", 'cat >>"$RECIPE_RUN_DIR/heard"'];
  const notify = [{ on: ["started", "requeued", "succeeded", "failed"], command }];
  const options = having({ notify, trackers: [{ kind: "tensorboard" }] });
  const run = await project(cluster, { partition: "low" }).submit(
    "job",
    ["hold_at=1", "launcher.gpus_per_node=2"],
    options,
  );
  await Promise.all([0, 1].map((rank) => run.reached(`attempts/0/holding-${rank}`)));
  await cluster.asUser("sbatch -w node1 --gpus-per-node=2 -o /dev/null --wrap true");
  expect(await run.ended()).toMatchObject({ state: "succeeded", attempt: 1, warnings: [] });
  const heard = readFileSync(run.remote("heard"), "utf8").trim().split("\n").map(JSON.parse);
  expect(heard.map(({ event, step }) => `${event} ${step}`)).toEqual(["started 0", "requeued 1", "succeeded 3"]);
  expect(await readBoard(run.remote())).toEqual([[1, 2, 3], "succeeded: finished 3 steps"]);
});

test.concurrent("what a cluster could not send is sent from here, which ends the warning", async () => {
  const options = having({ trackers: [{ kind: "tensorboard" }] });
  const { submit, cli } = project(cluster, { python: "/usr/bin/python3" });
  const run = await submit("job", [], options);
  expect((await run.ended()).warnings).toEqual([expect.stringContaining("python3 -m pip install tensorboard")]);
  await succeeds(cli(["sync", run.id], options));
  expect(await readBoard(run.dir)).toEqual([[1, 2, 3], "succeeded: finished 3 steps"]);
  expect((await run.status()).warnings).toEqual([]);
});
