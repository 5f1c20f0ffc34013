import { checkpointLayout, command, compile, defineRecipe } from "recipe-run";
import { describe, expect, test } from "vitest";
import tiny from "../../recipes/tiny_llama.ts";
import { checkNemoFolder } from "../../src/callbacks/checkpoints/nemo.ts";
import { filesOf, judge, stretch } from "./support.ts";

const nameOf = (step, suffix = "", stem = "model") =>
  `${stem}--val_loss=2.31-step=${step - 1}-consumed_samples=8${suffix}`;

/** The files of a checkpoint after `step` steps. */
function saved(step, suffix = "", { shards = 2, attempt = 0, stem = "model", ...metadata } = {}) {
  const files = Object.fromEntries(Array.from({ length: shards }, (_, index) => [`__0_${index}.distcp`, 100]));
  Object.assign(files, { "common.pt": 10, ".metadata": 10 });
  const all = { ...files, "metadata.json": JSON.stringify({ run: "id", step, attempt, files, ...metadata }) };
  const folder = `checkpoints/${nameOf(step, suffix, stem)}/weights`;
  return Object.fromEntries(Object.entries(all).map(([file, content]) => [`${folder}/${file}`, content]));
}
const inLast = (file) => `checkpoints/${nameOf(5, "-last")}/weights/${file}`;
const good = { ...saved(2), ...saved(4), ...saved(5, "-last") };

describe("the built-in trainer's runs", () => {
  const attempt = (from, to, overrides = [], reason = "finished") => ({
    plan: compile(tiny, ["trainer.max_iter=5", "trainer.val_check_interval=2", ...overrides]),
    events: stretch(from, to, {}, reason),
  });
  const verdict = (files, ...attempts) =>
    judge(checkpointLayout(), attempts.length > 0 ? attempts : [attempt(0, 5)], {
      "run.json": '{"id":"id"}',
      ...files,
    });

  test("the top k and the last pass", async () => {
    expect(await verdict(good)).toBe("passed: 2 checkpoints and the last");
  });

  test.each([
    [
      "a missing checkpoint",
      { ...saved(4), ...saved(5, "-last") },
      "found 1 checkpoint beside the last and expected 2",
    ],
    ["one at the wrong step", { ...saved(3), ...saved(4), ...saved(5, "-last") }, "at which no save was due"],
    ["no last", { ...saved(2), ...saved(4) }, "there is no -last checkpoint"],
    [
      "a last at step=49 in place of step=4",
      { ...saved(2), ...saved(4), ...saved(50, "-last") },
      "should be at step=4",
    ],
    ["two lasts", { ...good, ...saved(4, "-last") }, "there are 2 -last checkpoints"],
    ["a marker", { ...good, [`checkpoints/${nameOf(4, "-unfinished")}`]: 0 }, "a save was left unfinished"],
    ["a missing shard", { ...good, [inLast("__0_1.distcp")]: undefined }, "__0_1.distcp is missing"],
    ["a truncated shard", { ...good, [inLast("__0_1.distcp")]: 50 }, "has 50 bytes, and was saved with 100"],
    ["no common.pt", { ...good, [inLast("common.pt")]: undefined }, "common.pt is missing"],
    ["no metadata.json", { ...good, [inLast("metadata.json")]: undefined }, "metadata.json is missing"],
    ["a torn metadata.json", { ...good, [inLast("metadata.json")]: '{"st' }, "metadata.json is not valid"],
    ["too many shards", { ...good, ...saved(4, "", { shards: 3 }) }, "has 3 shards and should have 2 (1 rank x 2"],
  ])("%s fails", async (_, files, message) => {
    const found = await verdict(files);
    expect(found).toMatch(/^failed/);
    expect(found).toContain(message);
  });

  test("save_top_k and save_last decide what must be there", async () => {
    expect(await verdict(good, attempt(0, 5, ["checkpoint.save_top_k=1"]))).toContain(
      "expected 1 (5 steps, a save every 2, top 1)",
    );
    expect(await verdict(good, attempt(0, 5, ["checkpoint.save_top_k=-1"]))).toMatch(/^passed/);
    expect(await verdict(saved(5, "-last"), attempt(0, 5, ["checkpoint.save_top_k=0"]))).toMatch(/^passed/);
    expect(await verdict(good, attempt(0, 5, ["checkpoint.save_last=false"]))).toContain("save_last is false");
  });

  test("a stopped run is judged at the step where it stopped", async () => {
    expect(await verdict({ ...saved(2), ...saved(3, "-last") }, attempt(0, 3, [], "SIGUSR1"))).toMatch(/^passed/);
    expect(await verdict(saved(2), attempt(0, 3, ["checkpoint.save_last=false"], "SIGUSR1"))).toContain("no -last");
  });

  test("each checkpoint is held to the world size and the interval of the attempt that wrote it", async () => {
    const attempts = [
      attempt(0, 3, [], null),
      attempt(2, 5, ["launcher.nproc_per_node=2", "trainer.val_check_interval=5"]),
    ];
    const wider = { shards: 4, attempt: 1 };
    expect(await verdict({ ...saved(2), ...saved(5, "", wider), ...saved(5, "-last", wider) }, ...attempts)).toMatch(
      /^passed/,
    );
    expect(
      await verdict({ ...saved(2), ...saved(5, "", { attempt: 1 }), ...saved(5, "-last", wider) }, ...attempts),
    ).toContain("should have 4");
  });

  test("raising top k does not bring back what an earlier attempt pruned", async () => {
    const keep = (k) => ["trainer.val_check_interval=1", `checkpoint.save_top_k=${k}`];
    const attempts = [attempt(0, 4, keep(1), "SIGTERM"), attempt(4, 5, keep(9))];
    const newest = { ...saved(5, "", { attempt: 1 }), ...saved(5, "-last", { attempt: 1 }) };
    expect(await verdict({ ...saved(3), ...newest }, ...attempts)).toMatch(/^passed/);
    expect(await verdict(newest, ...attempts)).toContain("expected at least 2");
  });

  test("what the user put there does not count, and neither does a run that was cleaned", async () => {
    const others = { ...saved(9, "", { run: "other" }), ...saved(2, "", { stem: "keep" }), "checkpoints/notes.txt": 5 };
    expect(await verdict({ ...good, ...others })).toBe("passed: 2 checkpoints and the last");
    expect(await judge(checkpointLayout(), [attempt(0, 5)], {}, { cleaned: true })).toMatch(/^passed: recipe clean/);
  });
});

describe("other programs' runs", () => {
  const plan = compile(defineRecipe({ task: command(["true"]), config: { save: { every: 2 } } }));
  const report = (step, name, files = { [name]: 9 }) => ({
    type: "checkpoint",
    step,
    name,
    path: `out/${name}`,
    files,
  });
  const verdict = (options, files, reports = [], start = {}, reason = "finished") =>
    judge(
      checkpointLayout(options),
      [{ plan, events: stretch(0, 5, start, reason).toSpliced(-1, 0, ...reports) }],
      files,
    );

  test("single files are found where they were reported, and checked by size, number and step", async () => {
    const files = { "out/step=2.ckpt": 9, "out/step=4.ckpt": 9, "out/last.ckpt": 9, "out/hparams.yaml": 1 };
    const reports = [report(2, "step=2.ckpt"), report(4, "step=4.ckpt"), report(4, "last.ckpt")];
    const check = (options, changes = {}, ...more) =>
      verdict({ layout: "files", ...options }, { ...files, ...changes }, reports, ...more);
    expect(await check({ every: "save.every" })).toBe("passed: 2 checkpoints and the last");
    expect(await check({ every: 1 })).toContain("expected 5");
    expect(await check({ top_k: 1 })).toContain("expected at most 1");
    expect(await check({}, {}, { checkpoints: { dir: "out", keep: 1 } })).toContain("expected at most 1");
    expect(await check({}, { "out/last.ckpt": 3 })).toBe("failed: last.ckpt has 3 bytes, and was saved with 9");
    expect(await check({}, { "out/last.ckpt.tmp": 3 })).toContain("unfinished");
    expect(await check({}, { "out/last.ckpt": undefined, "out/step=4.ckpt": undefined })).toContain("is gone");
    expect(await check({ last: true })).toContain("no checkpoint of step 5");
    expect(await check({}, {}, {}, "SIGTERM")).toContain("no checkpoint of step 5");
    expect(await check({ dir: "elsewhere" })).toBe("failed: elsewhere holds no checkpoint in the files layout");
  });

  test("what a program saves after its fit is no surplus under the framework's rule", async () => {
    const [start, end] = [{ checkpoints: { dir: "out", keep: 1 } }, report(5, "final.ckpt")];
    const events = [...stretch(0, 5, start).toSpliced(-1, 0, report(4, "step=4.ckpt")), end];
    const files = { "out/step=4.ckpt": 9, "out/final.ckpt": 9 };
    expect(await judge(checkpointLayout({ layout: "files" }), [{ plan, events }], files)).toMatch(/^passed/);
  });

  test("Transformers' folders need weights and the trainer's state, and its save at the end is no surplus", async () => {
    const folder = (step) => ({
      [`checkpoints/checkpoint-${step}/model.safetensors`]: 9,
      [`checkpoints/checkpoint-${step}/trainer_state.json`]: 9,
    });
    const [options, files] = [
      { layout: "transformers", every: 2, last: true },
      { ...folder(2), ...folder(4), ...folder(5) },
    ];
    expect(await verdict(options, files)).toBe("passed: 3 checkpoints");
    expect(await verdict(options, { ...files, "checkpoints/checkpoint-4/model.safetensors": 0 })).toContain(
      "checkpoint-4 has no weights",
    );
  });

  test("NeMo's layout is the default", async () => {
    expect(await verdict({ every: 2 }, good)).toMatch(/^passed/);
    expect(await verdict({ writer_threads: 1 }, good)).toContain("should have 1");
  });
});

test("a NeMo folder is checked from its step count, interval, top k, world size and writers", async () => {
  const foreign = Object.fromEntries(
    Object.entries(good).map(([path, size]) => [path, path.endsWith(".json") ? "{}" : size]),
  );
  const problems = async (changes, files = foreign) =>
    (await checkNemoFolder(filesOf(files), "checkpoints", { steps: 5, every: 2, worldSize: 1, ...changes })).problems;
  const withoutCommon = { ...foreign, [inLast("common.pt")]: undefined };
  expect(await problems({})).toEqual([]);
  expect(await problems({ worldSize: 2, writerThreads: 1, topK: 5, commonPt: false }, withoutCommon)).toEqual([]);
  expect(await problems({}, withoutCommon)).toEqual([expect.stringContaining("common.pt is missing")]);
  expect(await problems({ topK: 1 })).toEqual([expect.stringContaining("expected 1")]);
  expect(await problems({ worldSize: 2 })).toHaveLength(3);
  expect((await problems({ steps: 50, topK: 2 })).join()).toContain("should be at step=49");
});
