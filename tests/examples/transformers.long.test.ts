import { expect, test } from "vitest";
import { curve, example, HELD_STEP } from "../support/examples.ts";

test("Transformers saves on Ctrl-C and resumes with the losses of an unbroken run", async () => {
  const project = example("transformers");
  const whole = await project.run("whole", ["counting"]);
  expect([whole.state, whole.step, whole.checks.length, whole.failed]).toEqual(["succeeded", 12, 5, {}]);

  const stopped = await project.interrupt("broken", ["counting"]);
  expect([stopped.state, stopped.step, stopped.failed]).toEqual(["stopped", HELD_STEP, {}]);
  expect(project.events("broken", "result")).toEqual([]);
  await project.command(["resume", "broken"]);
  expect(curve(project.events("broken", "step", [0, 1]))).toEqual(curve(project.events("whole", "step")));
});

test("a short scheduler and one weight decay for all parameters are both caught, on two ranks", async () => {
  const project = example("transformers");
  const faults = [
    "trainer.optimizer = torch.optim.AdamW(trainer.model.parameters())",
    "trainer.lr_scheduler = __import__('transformers').get_linear_schedule_with_warmup(trainer.optimizer, 0, 6)",
  ];
  project.plant("train.py", "return trainer.train", `${faults.join("; ")}; return trainer.train`);
  const { state, failed } = await project.run("run", ["counting", "launcher.nproc_per_node=2"], 1);
  expect(state).toBe("failed");
  expect(failed.stepCounts).toContain("12 for the trainer, 6 for the scheduler");
  expect(failed.optimizerGroups).toContain("every parameter has weight decay 0.01");
});
