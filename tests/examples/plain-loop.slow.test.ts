import { expect, test } from "vitest";
import { curve, example, HELD_STEP } from "../support/examples.ts";

test("a plain loop on two ranks stops on Ctrl-C and resumes with the losses of an unbroken run", async () => {
  const project = example("plain-loop");
  const args = ["regression", "launcher.nproc_per_node=2"];
  const whole = await project.run("whole", args);
  expect([whole.state, whole.step, whole.checks.length, whole.failed]).toEqual(["succeeded", 12, 4, {}]);
  expect(project.events("whole", "result")[0].value).toEqual({ steps: 12 });

  const stopped = await project.interrupt("broken", args);
  expect([stopped.state, stopped.step, stopped.failed]).toEqual(["stopped", HELD_STEP, {}]);
  await project.command(["resume", "broken"]);
  expect(curve(project.events("broken", "step", [0, 1]))).toEqual(curve(project.events("whole", "step")));
});

test("a wrong target fails with its path in the config and Python's own error", async () => {
  const project = example("plain-loop");
  project.plant("recipes/regression.ts", "train.Net", "train.Nett");
  const { all } = await project.command(["run", "regression"], 1);
  expect(all).toContain("model._target_: cannot find train.Nett: AttributeError");
});
