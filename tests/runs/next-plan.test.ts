import { compile } from "recipe-run";
import { expect, test } from "vitest";
import tinyLlama from "../../recipes/tiny_llama.ts";
import { nextPlan } from "../../src/runs/resume/next-plan.ts";
import { RunFolder } from "../../src/runs/store/folder.ts";
import { folder } from "../support/cli.ts";

test("a stored plan loses a stop_on_step that was reached, just as its recipe would", () => {
  const run = new RunFolder(folder({ "run.json": "{}" }), { id: "test" });
  run.addAttempt(0, compile(tinyLlama, ["trainer.max_iter=9", "trainer.stop_on_step=3"]), {});
  const { meta, ...compiled } = nextPlan(run, tinyLlama, 3, []);
  expect(compiled.derived.save_schedule.last_step).toBe(9);
  expect(nextPlan(run, undefined, 3, [])).toMatchObject(compiled);
  expect(nextPlan(run, undefined, 2, []).config.trainer.stop_on_step).toBe(3);
  expect(() => nextPlan(run, undefined, 3, ["optim.lr=1"])).toThrow(
    "can change only launcher.* keys, and not optim.lr",
  );
});
