import { readdirSync } from "node:fs";
import {
  compile,
  finiteLoss,
  precision,
  sampleText,
  smallLlama,
  stopBeforeEnd,
  trainData,
  trainingRecipe,
} from "recipe-run";
import { expect, test } from "vitest";
import { recipe as cli, folder } from "../support/cli.ts";

const names = readdirSync(new URL("../../recipes", import.meta.url)).map((file) => file.replace(/\.ts$/, ""));
const shipped = Object.fromEntries(
  await Promise.all(names.map(async (name) => [name, (await import(`../../recipes/${name}.ts`)).default])),
);
const plain = { model: smallLlama(), data: trainData({ paths: [sampleText] }) };

test.each([
  ["small_llama", 144_722_688],
  ["llama3_8b", 8_030_261_248],
  ["qwen2_5_7b", 7_615_616_512],
])("%s has %d parameters", (name, parameters) => {
  expect(compile(shipped[name]).derived.parameters).toBe(parameters);
});

test.each(names)("in %s, the run's length or the sequence length can be overridden alone", (name) => {
  for (const steps of [1, 2, 5, 1_000_000]) {
    const { config, derived } = compile(shipped[name], [`trainer.max_iter=${steps}`]);
    expect(config.optim.scheduler.max_steps).toBe(steps);
    expect(derived.save_schedule.every).toBeLessThanOrEqual(steps);
  }
  for (const length of [8, 16_384]) {
    expect(compile(shipped[name], [`data.seq_length=${length}`]).config.model.seq_length).toBe(length);
  }
});

test("the derived values describe the batch, the mesh and the saves", () => {
  const overrides = [
    "launcher.nodes=2",
    "launcher.gpus_per_node=8",
    "parallel.tp=2",
    "parallel.pp=2",
    "parallel.dp_replicate=2",
  ];
  const recipe = trainingRecipe(plain).with(stopBeforeEnd(7));
  expect(compile(recipe, overrides).derived).toMatchObject({
    world_size: 16,
    dp: 4,
    grad_accumulation: 2,
    tokens_per_step: 65_536,
    total_tokens: 6_553_600,
    flops_per_token: 947_372_544,
    mesh: { names: ["pp", "dp_replicate", "dp_shard", "cp", "tp"], shape: [2, 2, 2, 1, 2] },
    save_schedule: { every: 100, last_step: 7 },
  });
  const { mesh } = compile(recipe, [...overrides, "parallel.order=tp-cp-ep-pp-dp"]).derived;
  expect(mesh.names).toEqual(["dp_replicate", "dp_shard", "pp", "cp", "tp"]);
});

test("whatever divides the work lowers the memory estimate", () => {
  const gib = (...overrides) => compile(shipped.llama3_8b, ["parallel.cp=1", ...overrides]).derived.memory_gib_per_rank;
  const stateAlone = (8_030_261_248 * 16) / 2 ** 30;
  expect(gib("parallel.dp_replicate=8")).toBeGreaterThan(stateAlone);
  for (const saving of ["parallel.tp=2", "parallel.cp=2", "optim.offload=per_layer", "parallel.offload_params=true"]) {
    expect(gib(saving)).toBeLessThan(gib());
  }
  expect(gib("parallel.tp=2", "parallel.loss_parallel=true")).toBeLessThan(gib("parallel.tp=2"));
  expect(gib("trainer.activation_checkpointing=true")).toBeLessThan(gib() * 0.6);
  expect(gib("trainer.precision=fp32")).toBeGreaterThan(gib());
});

test("every key has an impact class, and a resume may change the layout but not the shapes", () => {
  const { keys } = compile(shipped.tiny_moe, ["optim.groups=[{pattern:x}]"]).meta;
  expect(Object.keys(keys).filter((key) => keys[key].impact === "unknown" && !key.endsWith("_target_"))).toEqual([]);
  for (const key of ["parallel.tp", "data.micro_batch_size", "trainer.stop_on_step", "trainer.device"]) {
    expect(keys[key].impact).toBe("resources");
  }
  expect(keys["trainer.max_iter"].impact).toBe("numerics");
  expect(keys["model.num_layers"].impact).toBe("checkpoint");
});

test("a run whose last steps no checkpoint would hold says so", () => {
  const notices = (...more) => compile(shipped.tiny_llama, ["checkpoint.save_last=false", ...more]).derived.notices;
  expect(notices("trainer.val_check_interval=4")).toEqual([expect.stringContaining("final weights will not be saved")]);
  expect(notices("trainer.val_check_interval=5")).toBeUndefined();
  expect(notices("trainer.val_check_interval=4", "checkpoint.save_top_k=0")).toBeUndefined();
});

test("the launcher requires the data's files and the device's GPU, beside the recipe's own", () => {
  const paths = ["a.jsonl", "c4.00_text_document", "${cluster:data}/b.bin", "${oc.env:CORPUS}"];
  const recipe = trainingRecipe({
    model: smallLlama(),
    data: trainData({ paths, tokenizer: "sp.model" }),
    launcher: { requires: { files: ["own"] } },
  });
  expect(compile(recipe, ["trainer.device=cuda"]).launcher.requires).toEqual({
    min_gpus: 1,
    files: [
      ...["a.jsonl", "c4.00_text_document.bin", "c4.00_text_document.idx"],
      ...["${cluster:data}/b.bin", "${cluster:data}/b.idx", "sp.model", "own"],
    ],
  });
  expect(compile(recipe, ["data.paths=[x.txt]", "data.tokenizer=Qwen/Qwen2.5-7B"]).launcher.requires).toEqual({
    min_gpus: 0,
    files: ["x.txt", "own"],
  });
  const patterns = [
    "data.paths=[a/,b/c/p-*/*.gz,*.txt]",
    "data.tokenizer=hf://a/b@c",
    "checkpoint.load_from=hf://a/b@c",
  ];
  expect(compile(recipe, patterns).launcher.requires.files).toEqual(["a/", "b/c/", "own"]);
});

test.each([
  ["data.paths=[corpse]", "corpse is no folder, so it is taken for the prefix of a Megatron shard."],
  ["data.validation_paths=[corpse/*.txt]", "corpse does not exist"],
  ["data.paths=[corpus/*.jsonl]", "No file matches corpus/*.jsonl, which tiny_llama reads its data from."],
  ["data.validation_paths=[**/*.md]", "No file matches **/*.md"],
  ["checkpoint.load_from=latest", "takes a folder. `recipe status latest` shows that of the run."],
  ["checkpoint.load_from=20260102-0304", "`recipe status 20260102-0304`"],
  ["checkpoint.load_from=Qwen/Qwen2.5-7B", "write hf://Qwen/Qwen2.5-7B"],
])("%s is stopped before the launch, with the way out", async (override, advice) => {
  const dir = folder({ "corpus/a.txt": "text" });
  const { exitCode, stderr } = await cli(dir, ["run", "tiny_llama", override]);
  expect([exitCode, readdirSync(dir)]).toEqual([3, ["corpus"]]);
  expect(stderr).toContain(advice);
});

test("a recipe's callbacks, rules and derived values are added to the defaults", () => {
  const recipe = trainingRecipe({
    ...plain,
    callbacks: [precision("bf16"), finiteLoss()],
    rules: [({ config }) => (config.optim.lr > 1 ? [{ path: "optim.lr", message: "too bold" }] : [])],
    derive: ({ config }) => ({ width: config.model.hidden_size }),
  });
  const plan = compile(recipe);
  expect(plan.callbacks.map(({ name }) => name).sort()).toEqual([
    "checkpointLayout",
    "finiteLoss",
    "optimizerGroups",
    "precision",
    "stepCounts",
  ]);
  expect(plan.derived).toMatchObject({ width: 768, dp: 1 });
  expect(() => compile(recipe, ["optim.lr=2", "parallel.tp=2"])).toThrow(
    /too bold[\s\S]*world size|world size[\s\S]*too bold/,
  );
});

test("a misspelt section is refused with the nearest one", () => {
  expect(() => trainingRecipe({ ...plain, traner: {} })).toThrow("Did you mean trainer?");
});

test("a layout that fits only with activation checkpointing is suggested with it", async () => {
  const asked = ["layout", "llama3_8b", "--suggest", "--world-size", "8", "--gpu-memory", "30", "--json"];
  const { layouts } = JSON.parse((await cli(folder(), asked)).stdout);
  const rescued = layouts.find(({ overrides }) => overrides.includes("trainer.activation_checkpointing=true"));
  expect(rescued.fits).toBe(true);
  const { derived } = compile(shipped.llama3_8b, ["launcher.nodes=1", ...rescued.overrides]);
  expect(derived.memory_gib_per_rank).toBe(rescued.memory_gib_per_rank);
});
