// What a search costs for each trial, and what --prune saves on a real search of tiny_llama.
// Name `cost` or `prune` to run only that part. The second takes about twenty minutes of one core.
import { devPython } from "../scripts/dev-python.mjs";
import { bin, execute, interleave, report, scratch } from "./measure.mjs";

const parts = process.argv.length > 2 ? process.argv.slice(2) : ["cost", "prune"];
const env = { RECIPE_PYTHON: devPython, OMP_NUM_THREADS: "1" };
const run = (cwd, ...args) => JSON.parse(execute(process.execPath, [bin, "run", ...args, "--json"], { cwd, env }));

if (parts.includes("cost")) {
  const cwd = scratch({
    "recipe.yaml": "",
    "square.py": 'def main(config):\n    return config["x"] ** 2\n',
    "recipes/square.ts": `import { defineRecipe, float, pythonFunction } from "recipe-run";
      export default defineRecipe({ task: pythonFunction("square.main"), config: { x: float(0) } });`,
  });
  // The function takes no time, so all of a trial is our cost, with the start of its Python.
  const search = (trials) => () =>
    run(cwd, "square", "-m", "x=interval(-1,1)", "--metric=result", `--trials=${trials}`);
  const grid = (points) => () => run(cwd, "square", "-m", `x=range(${points})`);
  const [few, many] = [1, 21];
  const contenders = { short: search(few), long: search(many), shortGrid: grid(few), longGrid: grid(many) };
  const times = await interleave(contenders, 3);
  const each = (long, short) => (long - short) / (many - few) / 1000;
  report("One more trial of a function that returns at once", each(times.long, times.short), {
    atMost: 0.5,
    unit: " s",
  });
  report("One more point of an ordinary sweep of it", each(times.longGrid, times.shortGrid), { unit: " s" });
  report("A whole search of one trial", times.short / 1000, { unit: " s" });
}

if (parts.includes("prune")) {
  const cwd = scratch({ "recipe.yaml": "" });
  const space = ["optim.lr=tag(log,interval(1e-4,1e-1))", "optim.weight_decay=interval(0,0.2)"];
  const fixed = ["trainer.max_iter=100", "trainer.val_check_interval=10", "data.micro_batch_size=4"];
  const search = (seed, ...flags) => {
    const { runs, best } = run(
      cwd,
      "tiny_llama",
      "-m",
      ...space,
      ...fixed,
      "--metric=val_loss",
      "--trials=24",
      `--seed=${seed}`,
      ...flags,
    );
    return { steps: runs.reduce((sum, { step }) => sum + step, 0), loss: best.value };
  };
  const results = [1, 2, 3].map((seed) => {
    const [whole, pruned] = [search(seed), search(seed, "--prune")];
    const detail = `${pruned.steps} of ${whole.steps} steps; best val_loss ${pruned.loss.toFixed(4)} against ${whole.loss.toFixed(4)}`;
    const result = { share: (100 * pruned.steps) / whole.steps, excess: 100 * (pruned.loss / whole.loss - 1) };
    report(`Seed ${seed}: steps spent with --prune`, result.share, { unit: "%", detail });
    return result;
  });
  const mean = (key) => results.reduce((sum, result) => sum + result[key], 0) / results.length;
  report("Steps spent with --prune, mean of the seeds", mean("share"), { atMost: 40, unit: "%" });
  report("Best val_loss above that without it, mean of the seeds", mean("excess"), { atMost: 2, unit: "%" });
}
