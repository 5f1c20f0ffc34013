// What checksums add to saving and loading a checkpoint of the 145M model. The files are in the page cache when they
// are loaded, which is the hardest case, since there is no waiting for the disk to hide the work behind.
// "Without" is PyTorch's own writer and reader, which the trainer would otherwise use.
import { join } from "node:path";
import { devPython } from "../scripts/dev-python.mjs";
import { root } from "../scripts/shell.mjs";
import { bin, execute, median, report, scratch } from "./measure.mjs";

const ROUNDS = 5;
const dir = scratch({ "plan.json": execute(process.execPath, [bin, "plan", "small_llama", "--json"], { cwd: root }) });
const args = [join(root, "bench/checkpoint.py"), join(dir, "plan.json"), dir, String(ROUNDS)];
const seconds = JSON.parse(execute(devPython, args, { env: { PYTHONPATH: join(root, "worker") } }));

for (const action of ["save", "load"]) {
  const [ours, plain] = [seconds[`${action}_with`], seconds[`${action}_without`]].map(median);
  report(`a ${action} of the 145M model, with checksums / without`, ours / plain, {
    atMost: 1.1,
    detail: `${ours.toFixed(2)} s / ${plain.toFixed(2)} s`,
  });
}

// The trainer's reader pays for the checksums by reading files in parallel. This shows how much of that gain they take.
const [checked, unchecked] = [seconds.load_with, seconds.load_unchecked].map(median);
report("the same load / the trainer's reader, checking nothing", checked / unchecked, {
  detail: `${checked.toFixed(2)} s / ${unchecked.toFixed(2)} s`,
});
