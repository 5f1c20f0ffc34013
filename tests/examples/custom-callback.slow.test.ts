import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { example } from "../support/examples.ts";

test("a project's own callback ends a run live, and gives the same verdicts in replay without its source", async () => {
  const project = example("custom-callback");
  const sound = await project.run("sound", ["descent"]);
  expect(sound.checks).toEqual([{ name: "noSpikes", result: "passed", message: "the best loss was 0.000133" }]);

  // This one would take hours to end by itself.
  const diverged = await project.run("diverged", ["descent", "lr=1.1", "steps=1000000"], 1);
  expect(diverged.failed.noSpikes).toContain("the loss is 2.99 at step 3, after a best of 1.44");

  for (const gone of ["callbacks", "recipes", "sound/status.json", "diverged/status.json"]) {
    rmSync(join(project.dir, gone), { recursive: true });
  }
  expect((await project.command(["verify", "sound"])).all).toContain("the best loss was 0.000133");
  expect((await project.command(["verify", "diverged"], 1)).all).toContain(diverged.failed.noSpikes);
});

test("a failed check ends the job from inside", async () => {
  const project = example("custom-callback");
  project.plant("train.py", "    time.sleep(args.pause)", '    reporter.check("early", step < 3, f"step {step}")');
  const { state, step, failed } = await project.run("run", ["descent"], 1);
  expect([state, step, failed.early]).toEqual(["failed", 2, "step 3"]);
});
