// A sweep of tiny_llama on one real GPU, with and without launcher.gpu_share. Usage: node bench/gpu-share.mjs
import assert from "node:assert/strict";
import { bin, execute, report, scratch } from "./measure.mjs";

const POINTS = 8;
const env = { CUDA_VISIBLE_DEVICES: "0", RECIPE_QUEUE_DIR: scratch() };

function sweep(points, setting) {
  const cwd = scratch({ "recipe.yaml": "" });
  const recipe = (...args) => execute(process.execPath, [bin, ...args], { cwd, env });
  const start = performance.now();
  recipe("run", "tiny_llama", "-m", `trainer.seed=range(${points})`, "trainer.device=cuda", setting);
  const seconds = (performance.now() - start) / 1000;
  const runs = JSON.parse(recipe("runs", "--json")).toSorted((a, b) => a.id.localeCompare(b.id));
  assert.equal(runs.filter(({ state }) => state === "succeeded").length, points);
  return { seconds, losses: runs.map(({ metrics }) => metrics.loss) };
}

console.log(execute("nvidia-smi", ["--query-gpu=name", "--format=csv,noheader", "--id=0"]).trim());
// The first run fills the page cache with PyTorch.
sweep(1, "launcher.gpus_per_node=1");
const shared = sweep(POINTS, `launcher.gpu_share=${1 / POINTS}`);
const inTurn = sweep(POINTS, "launcher.gpus_per_node=1");
report(`${POINTS} points in turn, over the same sharing the GPU`, inTurn.seconds / shared.seconds, {
  atLeast: 3,
  detail: `${inTurn.seconds.toFixed(1)} and ${shared.seconds.toFixed(1)} s`,
});
const differences = inTurn.losses.map((loss, point) => Math.abs(loss - shared.losses[point]));
report("the largest difference between their last losses", Math.max(...differences));
