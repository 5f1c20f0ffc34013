import { compile, defineRecipe, pythonFunction } from "recipe-run";
import { expect, test } from "vitest";
import tinyLlama from "../../recipes/tiny_llama.ts";
import { trainingOf } from "../../src/training/training-plan.ts";

test("the task alone decides whether a plan is the built-in trainer's, whatever a user's derive returns", () => {
  const derive = () => ({ save_schedule: { every: 5 } });
  const own = compile(defineRecipe({ task: pythonFunction("loop.main"), config: { steps: 3 }, derive }));
  expect(own.derived).toEqual(derive());
  expect(trainingOf(own)).toBeUndefined();
  expect(trainingOf(compile(tinyLlama, ["trainer.max_iter=7"])).trainer.max_iter).toBe(7);
});
