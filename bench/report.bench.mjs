// `recipe report` on a run with a million steps: the time to write it, and the file's size.
import { appendFileSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { devPython } from "../scripts/dev-python.mjs";
import { bin, execute, interleave, report, scratch } from "./measure.mjs";

const cwd = scratch({
  "recipes/idle.ts": `import { command, defineRecipe } from "recipe-run";
export default defineRecipe({ task: command(["true"]), config: {} });`,
});
const recipe = (...args) => execute(process.execPath, [bin, ...args], { cwd, env: { RECIPE_PYTHON: devPython } });

function runWith(steps) {
  const { dir } = JSON.parse(recipe("run", "idle", "--json"));
  const events = Array.from({ length: steps }, (_, index) => {
    const [step, noise] = [index + 1, Math.sin(index * index)];
    const measures = { loss: 2 + 9 / step ** 0.3 + noise / 20, lr: 1 / step, grad_norm: 1 + noise / 9 };
    return `${JSON.stringify({ type: "step", time: step, step, ...measures, tokens_per_s: 3e5 + 1e3 * noise })}\n`;
  });
  const folder = join(dir, "attempts/0/events");
  mkdirSync(folder, { recursive: true });
  appendFileSync(join(folder, "rank-0.jsonl"), events.join(""));
  return dir;
}

const [small, large] = [runWith(1e5), runWith(1e6)];
const time = await interleave(
  {
    small: () => recipe("report", small, "--to", "small.html"),
    large: () => recipe("report", large, "--to", "large.html"),
  },
  3,
);
report("recipe report, a million steps", time.large / 1000, { unit: " s" });
report("a million steps / 100,000", time.large / time.small, { atMost: 12 });
report("the file's size", statSync(join(cwd, "large.html")).size / 1024, { unit: " KiB" });
