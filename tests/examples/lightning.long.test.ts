import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { example, HELD_STEP } from "../support/examples.ts";

test("Lightning on two ranks saves on Ctrl-C, resumes at that step and passes its callbacks", async () => {
  const project = example("lightning");
  const stopped = await project.interrupt("run", ["regression", "trainer.devices=2"]);
  expect([stopped.state, stopped.step, stopped.failed]).toEqual(["stopped", HELD_STEP, {}]);

  await project.command(["resume", "run"]);
  const done = await project.status("run");
  expect([done.state, done.step, done.checks.length, done.failed]).toEqual(["succeeded", 12, 4, {}]);
  const steps = project.events("run", "step", [0, 1]);
  expect(steps).toHaveLength(12);
  for (const [index, { step, lr }] of steps.entries()) {
    expect([step, lr]).toEqual([index + 1, expect.closeTo(0.005 * (1 + Math.cos((Math.PI * index) / 12)), 9)]);
  }
  const validations = project.events("run", "validation", [0, 1]);
  expect(validations.map(({ step, metrics }) => [step, Object.keys(metrics)])).toEqual(
    [4, 8, 12].map((step) => [step, ["val_loss"]]),
  );
  expect(readdirSync(join(project.dir, "run/checkpoints")).filter((name) => /last/.test(name))).toEqual(["last.ckpt"]);
});

test("one weight decay for all parameters and a short scheduler are both caught under Lightning", async () => {
  const project = example("lightning");
  project.plant("train.py", "[matrices, biases]", "self.parameters()");
  const { state, failed } = await project.run("run", ["regression", "model.schedule_steps=6"], 1);
  expect(state).toBe("failed");
  expect(failed.optimizerGroups).toContain("every parameter has weight decay 0.01");
  expect(failed.stepCounts).toContain("12 for the trainer, 6 for the scheduler");
});
