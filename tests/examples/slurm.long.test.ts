import { expect, test } from "vitest";
import { until, writeFiles } from "../support/cli.ts";
import { clusterHome, useCluster } from "../support/cluster.ts";
import { example, HELD_STEP, hold } from "../support/examples.ts";

const cluster = useCluster({
  slurmConf: [
    "PreemptType=preempt/partition_prio",
    "PreemptMode=CANCEL",
    "PartitionName=spot Nodes=ALL PriorityTier=0 PreemptMode=REQUEUE GraceTime=60",
    "PartitionName=urgent Nodes=ALL PriorityTier=9",
  ],
});

function exampleOnCluster(name) {
  const project = example(name);
  writeFiles(project.dir, { "recipe.yaml": JSON.stringify({ clusters: { lab: cluster.settings() } }) });
  return project;
}

test("a Hydra application runs on the nodes that its own config asks for", async () => {
  const project = exampleOnCluster("hydra-app");
  const { state } = await project.run("run", ["descent", "--on", "lab", "optimizer=momentum", "trainer.num_nodes=2"]);
  expect(state).toBe("succeeded");
  const { stdout } = await project.command(["logs", "run", "--rank", "1"]);
  expect(stdout).toContain("runs momentum on rank 1 from step 0");
});

const interruptions = {
  "warned of its time limit": ["SIGUSR1", (job) => `scancel --batch --signal=USR1 ${job}`],
  "preempted by another job": ["SIGTERM", () => "sbatch -p urgent -N 2 --exclusive -o /dev/null --wrap true"],
};

test.for(Object.keys(interruptions))("a Lightning job %s is requeued once, by us alone, and resumes", async (name) => {
  const [signal, interrupt] = interruptions[name];
  const project = exampleOnCluster("lightning");
  // Left to itself, this plugin requeues the job on the warning signal.
  project.plant("train.py", "import torch\n", "import torch\nfrom lightning.pytorch.plugins import environments\n");
  project.plant("train.py", "logger=False", "plugins=[environments.SLURMEnvironment()], logger=False");
  let ended = false;
  const running = project.run("run", ["regression", "--on", "lab", "launcher.partition=spot", hold]).finally(() => {
    ended = true;
  });
  await until(async () => ended || (await cluster.asUser(`find ${clusterHome} -name held -print -delete`)));
  const job = await cluster.asUser("squeue --me --noheader --states=running --format=%i");
  await cluster.asUser(interrupt(job));

  const { state, step, attempt, failed } = await running;
  expect([state, step, attempt, failed]).toEqual(["succeeded", 12, 1, {}]);
  expect(project.events("run", "train_end", [0, 1]).map(({ step, reason }) => [step, reason])).toEqual([
    [HELD_STEP, signal],
    [12, "finished"],
  ]);
  expect(project.events("run", "train_start", [1])[0].step).toBe(HELD_STEP);
  expect(await cluster.asUser(`scontrol show job ${job}`)).toContain("Restarts=1 ");
  expect((await project.command(["logs", "run", "--attempt", "0"])).stdout).not.toContain("Handling auto-requeue");
});
