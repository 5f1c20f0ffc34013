import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { project } from "../launchers/slurm/project.ts";
import { useCluster } from "../support/cluster.ts";

const cluster = useCluster({
  slurmConf: [
    "PreemptType=preempt/partition_prio",
    "PreemptMode=REQUEUE",
    "PartitionName=graceful Nodes=node2 PriorityTier=0 GraceTime=60",
  ],
});

const files = {
  "recipes/loading.ts": `import { defineRecipe, pythonFunction } from "recipe-run";
export default defineRecipe({ task: pythonFunction("loading.main"), config: { dir: "\${run:dir}" } });`,
  "loading.py": `
import pathlib, time, torch
from recipe_worker import Reporter

def main(config):
    reporter, folder = Reporter(), pathlib.Path(config["dir"])
    done = int(pathlib.Path(reporter.last_checkpoint).read_text()) if reporter.last_checkpoint else 0
    reporter.train_start(step=done, max_steps=20)
    for batch in torch.utils.data.DataLoader(range(done + 1, 21), num_workers=2):
        step = int(batch)
        reporter.step(step)
        if step == 3:
            (folder / "holding").touch()
            while not reporter.stop_signal:
                time.sleep(0.05)
            time.sleep(2)  # PyTorch raises its error here if a loader process has died.
        if reporter.should_stop():
            (folder / "saved").write_text(str(step))
            reporter.checkpoint(step, folder / "saved")
            break
`,
};

test("a program with DataLoader workers saves when Slurm preempts it, and goes on from there", async () => {
  const run = await project(cluster, { partition: "graceful" }, files).submit("loading", ["launcher.gpus_per_node=1"]);
  await run.reached("holding");
  await cluster.asUser("sbatch -w node2 --gpus-per-node=2 -o /dev/null --wrap true");
  expect(await run.ended()).toMatchObject({ state: "succeeded", step: 20, attempt: 1 });
  const [start] = readFileSync(run.remote("attempts/1/events/rank-0.jsonl"), "utf8").split("\n");
  expect(JSON.parse(start)).toMatchObject({ type: "train_start", step: 3 });
});
