import {
  checkpointLayout,
  command,
  compile,
  defineRecipe,
  finiteLoss,
  modelAttributes,
  optimizerGroups,
  precision,
  stepCounts,
} from "recipe-run";
import { describe, expect, test } from "vitest";
import tiny from "../../recipes/tiny_llama.ts";
import { builtInCallback } from "../../src/callbacks/built-in.ts";
import { judge, stretch } from "./support.ts";

const ours = (...overrides) => compile(tiny, ["trainer.max_iter=6", "optim.lr=1", ...overrides]);
const foreign = compile(defineRecipe({ task: command(["true"]), config: { steps: 6 } }));
const atStart = (callback, start, plan = foreign) => judge(callback, [{ plan, events: stretch(0, 1, start) }]);

describe("optimizerGroups", () => {
  const [head, query, bias, norm] = ["lm_head.weight", "layers.0.q_proj.weight", "layers.0.q_proj.bias", "norm.weight"];
  const group = (lr, weight_decay, ...parameters) => ({ lr, weight_decay, parameters });
  const verdict = (plan, ...optimizer_groups) =>
    atStart(optimizerGroups(), { optimizer_groups, trainable: [head, query, bias, norm] }, plan);
  const usual = [group(1, 0.1, head, query), group(1, 0, bias, norm)];

  test("decay that is asked for needs two distinct values, in any program", async () => {
    for (const plan of [ours(), foreign]) {
      expect(await verdict(plan, ...usual)).toBe("passed: 2 groups, with weight decay 0.1 and 0");
      expect(await verdict(plan, group(1, 0.1, head, query, bias, norm), group(1, 0))).toMatch(
        /^failed: every parameter has weight decay 0.1/,
      );
    }
  });

  test("no decay at all passes only where none is asked for", async () => {
    const none = group(1, 0, head, query, bias, norm);
    expect(await verdict(ours(), none)).toMatch(/^failed: the weight decay is 0 and should be 0.1 for lm_head/);
    expect(await verdict(ours("optim.weight_decay=0"), none)).toMatch(/^passed/);
    expect(await verdict(foreign, none)).toMatch(/^passed/);
  });

  test("each trainable parameter is in exactly one group", async () => {
    expect(await verdict(foreign, group(1, 0.1, query), usual[1])).toBe("failed: no group holds lm_head.weight");
    expect(await verdict(foreign, ...usual, group(1, 0, head))).toBe(
      "failed: more than one group holds lm_head.weight",
    );
  });

  test("a pattern must match, come first for some parameter, and have its multipliers applied", async () => {
    const plan = ours("optim.groups=[{pattern:'layers.[!1-39-5].?_proj*',lr_mult:2,wd_mult:0.5}]");
    const applied = [group(1, 0.1, head), group(2, 0.05, query), group(2, 0, bias), group(1, 0, norm)];
    expect(await verdict(plan, ...applied)).toMatch(/^passed/);
    expect(await verdict(plan, ...usual)).toContain(`the learning rate is 1 and should be 2 for ${query}, ${bias}`);
    expect(await verdict(ours("optim.groups=[{pattern:head}]"), ...usual)).toContain(
      "head in optim.groups matches no parameter",
    );
    expect(await verdict(ours("optim.groups=[{pattern:'*'},{pattern:'lm*'}]"), ...usual)).toContain(
      "an earlier pattern took",
    );
  });

  test("a program that does not report its optimizer fails", async () => {
    expect(await atStart(optimizerGroups(), {})).toMatch(/^failed: the program did not report its optimizer/);
  });
});

describe("stepCounts", () => {
  const six = { max_steps: 6, scheduler_steps: 6 };
  const verdict = (plan, events, options?) => judge(stepCounts(options), [{ plan, events }]);

  test("a run ends at its length, at stop_on_step, or early on a signal, and nowhere else", async () => {
    expect(await verdict(ours(), stretch(0, 6, six))).toBe("passed: 6 of 6 steps");
    expect(await verdict(ours(), stretch(0, 2, six, "SIGTERM"))).toBe("passed: 2 of 6 steps, stopped by SIGTERM");
    expect(await verdict(ours("trainer.stop_on_step=3"), stretch(0, 3, six, "stop_on_step"))).toMatch(/^passed/);
    expect(await verdict(ours("trainer.stop_on_step=3"), stretch(0, 6, six))).toContain("trainer.stop_on_step is 3");
    expect(await verdict(ours(), stretch(0, 3, six, "stop_on_step"))).toMatch(/^failed/);
    expect(await verdict(foreign, stretch(0, 5, six))).toBe("failed: the run did 5 steps, and its length is 6");
  });

  test("a program that counts from 0 is told so", async () => {
    const [start, ...rest] = stretch(0, 5, six);
    expect(await verdict(foreign, [start, { type: "step", step: 0 }, ...rest])).toContain("steps count from 1");
  });

  test("the plan, the trainer and the scheduler must agree", async () => {
    expect(await verdict(ours(), stretch(0, 6, { ...six, scheduler_steps: 4 }))).toBe(
      "failed: the run's length is 6 for the plan, 6 for the trainer, 4 for the scheduler",
    );
    expect(await verdict(foreign, stretch(0, 5, { max_steps: 5 }), { max_steps: "steps" })).toContain("6 for the plan");
    expect(await verdict(foreign, stretch(0, 6), { max_steps: 6 })).toMatch(/^passed/);
    expect(await verdict(foreign, stretch(0, 6), { max_steps: "stps" })).toContain(
      "stps, where the config has no number",
    );
    expect(await verdict(foreign, stretch(0, 6))).toMatch(/^failed: nothing says how long/);
  });

  test("our trainer may skip no step, while another program may report only some", async () => {
    const sparse = stretch(0, 6, six).filter(({ type, step }) => type !== "step" || step === 4);
    expect(await verdict(ours(), sparse)).toBe("failed: step 4 came after step 0");
    expect(await verdict(foreign, sparse)).toMatch(/^passed/);
  });

  test("each attempt is held to its own plan, and the last must report its end", async () => {
    const first = { plan: ours("trainer.stop_on_step=3"), events: stretch(0, 3, six, "stop_on_step") };
    const [plan, nine] = [ours("trainer.max_iter=9"), { max_steps: 9, scheduler_steps: 9 }];
    expect(await judge(stepCounts(), [first, { plan, events: stretch(3, 9, nine) }])).toBe("passed: 9 of 9 steps");
    expect(await judge(stepCounts(), [first, { plan, events: stretch(3, 9, nine, null) }])).toMatch(/^failed/);
  });
});

test("an option that names a key with no number is refused as the recipe compiles", () => {
  const config = { trainer: { steps: 6, keep: null }, name: "a" };
  const compiling = (callback) => () =>
    compile(defineRecipe({ task: command(["true"]), config, callbacks: [callback] }));
  expect(compiling(stepCounts({ max_steps: "trainer.stps" }))).toThrow(
    "max_steps of stepCounts names this key, where the config has no number. Did you mean steps?",
  );
  expect(compiling(checkpointLayout({ every: "name", top_k: "a.b" }))).toThrow(/every of[\s\S]*top_k of/);
  expect(compiling(checkpointLayout({ every: "${trainer.steps}", top_k: "trainer.keep" }))).not.toThrow();
});

test("finiteLoss fails on NaN, on infinity and on no loss at all, and not on an overflowed gradient", async () => {
  const verdict = (...events) => judge(finiteLoss(), [{ plan: foreign, events }]);
  const step = (loss) => ({ type: "step", step: 2, loss, grad_norm: Infinity });
  expect(await verdict(step(3), step(2))).toBe("passed: the loss went from 3.000 to 2.000");
  expect(await verdict(step(Number.NaN), step(2))).toBe("failed: the loss is NaN at step 2");
  expect(await verdict(step(-Infinity))).toMatch(/^failed/);
  const validated = (name) => verdict(step(1), { type: "validation", step: 2, metrics: { [name]: Number.NaN } });
  for (const name of ["val_loss", "val/loss", "eval_dev_loss", "val_loss/dataloader_idx_0", "Loss"]) {
    expect(await validated(name)).toBe(`failed: the validation's ${name} is NaN at step 2`);
  }
  expect(await validated("gloss_accuracy")).toMatch(/^passed/);
  expect(await verdict(step(null))).toBe("failed: no step reported a loss");
});

test("precision judges the compute type, or else the parameters'", async () => {
  const verdict = (dtypes) => atStart(precision("bf16"), { dtypes });
  expect(await verdict({ parameters: ["fp32"], compute: "bf16" })).toMatch(/^passed/);
  expect(await verdict({ parameters: ["bf16"] })).toMatch(/^passed/);
  expect(await verdict({ parameters: ["bf16", "fp32"] })).toBe("failed: the model computes in bf16 and fp32, not bf16");
  expect(await verdict(undefined)).toMatch(/^failed/);
});

test("modelAttributes holds every module that has a key to it, and fails on a key that none has", async () => {
  const modules = { "": { tp: 2, sizes: [1, 2] }, block: { tp: 1, bias: false } };
  const verdict = (attributes) => atStart(modelAttributes(attributes), { modules });
  expect(await verdict({ sizes: [1, 2], bias: false })).toMatch(/^passed/);
  expect(await verdict({ tp: 2 })).toBe("failed: tp should be 2, and is 1 in block");
  expect(await verdict({ bais: false })).toBe("failed: no module has bais. Did you mean bias?");
});

test("a built-in callback is revived from what a plan stores", () => {
  const plan = compile(tiny.with({ callbacks: [precision("fp32"), modelAttributes({ tp: 1 })] }));
  expect(plan.callbacks).toHaveLength(6);
  for (const stored of plan.callbacks) expect(builtInCallback(stored.name, stored.options)).toMatchObject(stored);
  expect(builtInCallback("constructor", {})).toBeUndefined();
});
