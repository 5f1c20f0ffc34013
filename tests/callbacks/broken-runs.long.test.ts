import { readdirSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder, recipe } from "../support/cli.ts";

const project = folder({
  "recipe.yaml": "{}",
  "recipes/checked.ts": `
    import { modelAttributes, precision } from "recipe-run";
    import tiny from "recipe-run/recipes/tiny_llama.ts";
    export default tiny.with({
      optim: { groups: [{ pattern: "*.q_proj.*", lr_mult: 2, wd_mult: 0.5 }] },
      trainer: { max_iter: 8, val_check_interval: 2, device: "cpu" },
      callbacks: [precision("fp32"), modelAttributes({ rotary_base: 500000 })],
    });`,
});

/** Runs a command with the real trainer, in whose workers Python runs `patch` as it starts. */
async function patched(patch, args, dir) {
  const site = folder({
    "sitecustomize.py": `
import os, signal
if "RECIPE_RUN_DIR" in os.environ:
    import torch
    from recipe_worker.train import loop, optimizer, trainer
    from recipe_worker.train.checkpoints import folder, saver

    def wrap(owner, name, wrapper):
        real = getattr(owner, name)
        setattr(owner, name, lambda *args: wrapper(real, *args))

    ${patch}
`,
  });
  const { exitCode, stderr } = await recipe(project, args, { env: { PYTHONPATH: site } });
  const status = JSON.parse((await recipe(project, ["status", dir, "--json"])).stdout);
  const failed = status.checks.filter(({ result }) => result === "failed");
  return {
    exitCode,
    stderr,
    ...status,
    failed: Object.fromEntries(failed.map(({ name, message }) => [name, message])),
  };
}

test.each([
  [
    "optimizerGroups",
    "one weight decay for all",
    `wrap(optimizer, "_groups", lambda real, *args: [optimizer.Group(g.lr, 0.1, g.parameters) for g in real(*args)])`,
    "every parameter has weight decay 0.1",
  ],
  [
    "stepCounts",
    "a scheduler shorter than the run",
    "trainer.Schedule = lambda lr, **keys: optimizer.Schedule(lr, **{**keys, 'max_steps': 4})",
    "8 for the plan, 8 for the trainer, 4 for the scheduler",
  ],
  [
    "checkpointLayout",
    "a saver that never prunes",
    "saver.Saver._surplus = lambda *args: []",
    "found 4 checkpoints beside the last and expected 2",
  ],
  [
    "finiteLoss",
    "a learning rate that turns the weights to NaN",
    `wrap(optimizer.Schedule, "at", lambda real, self, step: float("nan") if step == 3 else real(self, step))`,
    "the loss is NaN at step 4",
  ],
  ["precision", "a trainer that takes bf16 for auto", `trainer.DTYPES["auto"] = torch.bfloat16`, "in bf16, not fp32"],
  [
    "modelAttributes",
    "a setting that does not reach the model",
    `wrap(trainer, "model_keys", lambda real, config: {**real(config), "rotary_base": 10000.0})`,
    "rotary_base should be 500000, and is 10000",
  ],
])("%s catches %s", async (name, _, patch, message) => {
  const dir = join(project, name);
  const run = await patched(patch, ["run", "checked", "--run-dir", dir], dir);
  expect(run, run.stderr).toMatchObject({ exitCode: 1, state: "failed" });
  expect(run.failed).toEqual({ [name]: expect.stringContaining(message) });
});

test("the callbacks pass across a signal, a kill before pruning and new settings, and then notice a cut shard", async () => {
  const dir = join(project, "attempts");
  const stopAtThree = `wrap(trainer.Trainer, "train_step", lambda real, self: (self.step == 2 and os.kill(os.getpid(), signal.SIGTERM), real(self))[1])`;
  const stopped = await patched(stopAtThree, ["run", "checked", "--run-dir", dir], dir);
  expect(stopped, stopped.stderr).toMatchObject({ state: "stopped", step: 3 });
  expect(stopped.failed).toEqual({});

  const dieBeforePruning = `wrap(saver.Saver, "_surplus", lambda real, self, step: os.kill(os.getpid(), signal.SIGKILL) if step == 6 else real(self, step))`;
  const killed = await patched(dieBeforePruning, ["resume", dir, "launcher.nproc_per_node=2"], dir);
  expect(killed.state, killed.stderr).toBe("failed");
  expect(readdirSync(join(dir, "checkpoints"))).toHaveLength(5);

  const changes = ["launcher.nproc_per_node=1", "checkpoint.save_top_k=3", "checkpoint.writer_threads=1"];
  const finished = await patched("pass", ["resume", dir, ...changes], dir);
  expect(finished, finished.stderr).toMatchObject({ exitCode: 0, state: "succeeded", step: 8 });
  expect(finished.checks.map(({ result }) => result)).toEqual(Array(6).fill("passed"));

  const kept = readdirSync(join(dir, "checkpoints")).find((name) => name.includes("step=5"));
  truncateSync(join(dir, "checkpoints", kept, "weights/__1_0.distcp"), 10);
  const verified = await recipe(project, ["verify", dir]);
  expect(verified.exitCode).toBe(1);
  expect(verified.stdout + verified.stderr).toContain("__1_0.distcp has 10 bytes");
});
