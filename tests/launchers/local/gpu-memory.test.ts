import { expect, test } from "vitest";
import { checkMachine } from "../../../launchers/local/preflight.ts";
import { gpuNeed, gpuShortage } from "../../../launchers/process/machine/gpu-needs.ts";
import * as library from "../../../src/index.ts";
import { machineGpus } from "../../../src/python/gpus.ts";
import { loadRecipe } from "../../../src/recipe/load/load.ts";
import { root } from "../../support/cli.ts";

const recipe = await loadRecipe("small_llama", { library });
const large = ["data.seq_length=1024", "data.global_batch_size=256", "data.micro_batch_size=128"];
const planOf = (overrides = []) => library.compile(recipe, [...large, ...overrides]);
const neededGib = planOf().derived.memory_gib_per_rank;
const card = (share) => `0, GPU-aaaa, ${Math.round((1024 * neededGib) / share)}`;

/** The warnings of the pre-flight, on a machine whose nvidia-smi prints these rows. */
async function warnings(rows, { plan = planOf(), gpus = ["0"], options = {} } = {}) {
  const notices = [];
  const launch = { plan, attempt: 0, run: { dir: "/unmade", record: { project: root } } };
  checkMachine([launch], machineGpus({ ok: true, text: rows }, gpus.join()), options, {
    notice: (line) => notices.push(line),
  });
  return notices;
}

test("a plan that fits starts in silence", async () => {
  expect(await warnings(card(0.98))).toEqual([]);
});

test("a plan that is a little too large gets a warning, with overrides that fit", async () => {
  const [warning] = await warnings(card(1.2));
  expect(warning).toContain(`needs about ${neededGib} GiB on each GPU`);
  const overrides = /^ {2}(.*?) {2}\(/m.exec(warning)[1].split(" ");
  expect(await warnings(card(1.2), { plan: planOf(overrides) })).toEqual([]);
});

test("past 125% it is refused, unless the pre-flight is skipped or the run is on the CPU", async () => {
  await expect(warnings(card(1.3))).rejects.toThrow(/would fit[\s\S]*--skip-preflight/);
  expect(await warnings(card(1.3), { options: { skipPreflight: true } })).toEqual([]);
  expect(await warnings(card(1.3), { plan: planOf(["trainer.device=cpu"]) })).toEqual([]);
});

test("a model that no layout of one GPU can hold is told how many it needs", async () => {
  const plan = planOf(["model.num_layers=4096", "data.seq_length=8"]);
  const gib = plan.derived.memory_gib_per_rank / 8;
  await expect(warnings(`0, GPU-aaaa, ${Math.round(gib * 1024)}`, { plan })).rejects.toThrow(
    /No layout of 1 GPU fits. On \d+ GPUs, these would/,
  );
});

test("only the GPUs that are visible count, and one of unknown size is not judged", async () => {
  const rows = `${card(2)}\n1, GPU-bbbb, 999999\n2, GPU-cccc, [N/A]`;
  await expect(warnings(rows, { gpus: ["GPU-aa"] })).rejects.toThrow("a GPU has");
  for (const gpu of ["1", "2", "MIG-dddd"]) expect(await warnings(rows, { gpus: [gpu] })).toEqual([]);
});

test("a run that skips the pre-flight does not wait for GPUs that the machine lacks", () => {
  expect(gpuNeed(planOf(["launcher.gpus_per_node=2"]), machineGpus({ ok: true, text: "0" })).count).toBe(1);
});

test("a run waits for the GPUs that its launcher.env names, also where the shell hides them", async () => {
  const pinned = (pin) => planOf(["launcher.gpus_per_node=2", `+launcher.env.CUDA_VISIBLE_DEVICES='${pin}'`]);
  const rows = "0, GPU-a\n1, GPU-b\n2, GPU-c\n3, GPU-d";
  const { gpus } = gpuNeed(pinned("3,2"), machineGpus({ ok: true, text: rows }, "0,1"));
  expect(gpus.map(({ id }) => id)).toEqual(["GPU-d", "GPU-c"]);
  expect(await warnings(rows, { plan: pinned("3,2"), gpus: ["0", "1"] })).toEqual([]);
  expect(await warnings(rows, { plan: pinned("3,9"), gpus: ["0", "1"] })).toEqual([
    expect.stringContaining("asks for 2 GPUs, and launcher.env.CUDA_VISIBLE_DEVICES=3,9 names 1"),
  ]);
});

test.for([
  [{ ok: false, text: "Failed to initialize NVML\n" }, "nvidia-smi fails there: Failed to initialize NVML"],
  [{ ok: true, text: "0\n1" }, "CUDA_VISIBLE_DEVICES=7 hides the rest of its 2 GPUs."],
  [{ ok: false, text: "bash: nvidia-smi: command not found" }, undefined],
])("a lack of GPUs is explained by %j", ([answer, cause]) => {
  const shortage = gpuShortage(planOf(["launcher.gpus_per_node=1"]), machineGpus(answer, "7"), "box");
  expect(shortage.split("\n")[1]).toBe(cause);
});

test("a run that shares a GPU must fit its share", async () => {
  const plan = planOf(["launcher.gpu_share=0.5"]);
  expect(await warnings(card(0.49), { plan })).toEqual([]);
  await expect(warnings(card(0.7), { plan })).rejects.toThrow("launcher.gpu_share=0.5");
});
