// One small project that recipe, NeMo-Run and submitit can each launch.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { bin, execute, interleave, report, scratch } from "../measure.mjs";

const copied = (name) => [name, readFileSync(new URL(name, import.meta.url))];

/** Makes the project, and gives a function for each tool that runs one of its commands there. */
export function launchersProject({ ssh, pythons, env = {} }) {
  // The jobs are held, since running them would take the cores that are being measured.
  const lab = { ssh, dir: "~/recipe", python: "/run/opt/python/bin/python", sbatch: { hold: true } };
  const cwd = scratch({
    ...Object.fromEntries(["with_nemo_run.py", "with_submitit.py"].map(copied)),
    ".gitignore": "runs\nsubmitit\nhome\n__pycache__\n",
    "work.py": "def train(lr: float, steps: int) -> float:\n    return lr * steps\n",
    "recipe.yaml": JSON.stringify({ clusters: { lab } }),
    "recipes/job.ts": `
import { defineRecipe, pythonFunction } from "recipe-run";
export default defineRecipe({ task: pythonFunction("work.train", { kwargs: true }), config: { lr: 0.1, steps: 10 } });`,
  });
  const git = (...words) => execute("git", ["-c", "user.name=bench", "-c", "user.email=", ...words], { cwd });
  git("init");
  git("add", ".");
  git("commit", "--message", "Start");

  // NeMo-Run keeps its experiments in the home folder, and starts its jobs with the `python` on PATH.
  const peer = (python, script) => {
    const own = { HOME: join(cwd, "home"), PATH: `${join(python, "..")}:${env.PATH ?? process.env.PATH}` };
    return (...words) => execute(python, [script, ...words], { cwd, env: { ...env, ...own, PYTHONPATH: cwd } });
  };
  return {
    recipe: (...words) => execute(process.execPath, [bin, ...words], { cwd, env: { RECIPE_PYTHON: pythons.recipe } }),
    nemoRun: peer(pythons.nemoRun, "with_nemo_run.py"),
    submitit: peer(pythons.submitit, "with_submitit.py"),
  };
}

/** Times each tool's way to do one thing, and reports recipe's time over each peer's. */
export async function compare(action, contenders, { rounds = 9, shows = /(?:)/, atMost } = {}) {
  const checked = Object.entries(contenders).map(([name, run]) => [name, () => assert.match(run(), shows)]);
  const { recipe, ...peers } = await interleave(Object.fromEntries(checked), rounds);
  for (const [peer, time] of Object.entries(peers)) {
    const detail = `${recipe.toFixed(0)} and ${time.toFixed(0)} ms`;
    report(`${action}, over ${peer}`, recipe / time, { atMost, detail });
  }
}
