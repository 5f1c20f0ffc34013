// Long runs and many runs: a million step events followed and verified, and ten thousand runs listed.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { devPython } from "../scripts/dev-python.mjs";
import { bin, execute, interleave, report, scratch } from "./measure.mjs";

const dir = scratch({
  "recipe.yaml": "",
  "steps.py": `
from recipe_worker import Reporter

def main(config):
    report = Reporter()
    report.train_start(max_steps=config["steps"])
    for step in range(1, config["steps"] + 1):
        report.step(step, loss=1 / step, lr=1e-4, grad_norm=0.5, tokens_per_s=1e5)
`,
  "recipes/steps.ts": `import { defineRecipe, finiteLoss, pythonFunction } from "recipe-run";
    export default defineRecipe({ task: pythonFunction("steps.main"), config: { steps: 50 }, callbacks: [finiteLoss()] });`,
  "peak.cjs":
    'process.on("exit", () => require("fs").writeFileSync("peak.txt", String(process.resourceUsage().maxRSS / 1024)));',
});
const options = { cwd: dir, env: { RECIPE_PYTHON: devPython, RECIPE_CACHE: join(dir, "runs/.cache") } };
const recipe = (...args) => execute(process.execPath, [bin, ...args], options);

function peakMebibytes(...args) {
  execute(process.execPath, ["--require", "./peak.cjs", bin, ...args], options);
  return Number(readFileSync(join(dir, "peak.txt"), "utf8"));
}

const small = JSON.parse(recipe("run", "steps", "--json"));
const peaks = {};
for (const steps of [100_000, 1_000_000]) {
  const folder = `runs/.long-${steps}`;
  peaks[steps] = {
    follow: peakMebibytes("run", "steps", `steps=${steps}`, "--run-dir", folder),
    verify: peakMebibytes("verify", folder),
  };
}
for (const command of ["follow", "verify"]) {
  const [tenth, whole] = [peaks[100_000][command], peaks[1_000_000][command]];
  const detail = `${tenth.toFixed(0)} and ${whole.toFixed(0)} MiB`;
  report(`${command}: peak memory, 1,000,000 steps over 100,000`, whole / tenth, { atMost: 1.5, detail });
}

const parseLines = `import json\nfor line in open("runs/.long-1000000/attempts/0/events/rank-0.jsonl"): json.loads(line)`;
const replay = await interleave(
  {
    verify: () => recipe("verify", "runs/.long-1000000"),
    python: () => execute(devPython, ["-c", parseLines], options),
  },
  3,
);
report("verify 1,000,000 steps over Python parsing them", replay.verify / replay.python, {
  detail: `${replay.verify.toFixed(0)} ms`,
});

// `runs` reads only these two files of a run that has ended.
const records = ["run.json", "status.json"].map((name) => [name, readFileSync(join(small.dir, name), "utf8")]);
for (let copy = 0; copy < 9997; copy++) {
  const id = `20260101-000000-${copy.toString(16).padStart(6, "0")}`;
  mkdirSync(join(dir, "runs/steps", id, "attempts/0"), { recursive: true });
  for (const [name, text] of records) writeFileSync(join(dir, "runs/steps", id, name), text.replace(small.id, id));
}
const readAll = `import glob, json\nfor file in glob.glob("runs/steps/*/*.json"): json.load(open(file))`;
const listing = await interleave(
  { runs: () => recipe("runs"), python: () => execute(devPython, ["-c", readAll], options) },
  5,
);
const rows = recipe("runs").trimEnd().split("\n").length - 1;
report(`runs over ${rows} runs`, listing.runs / 1000, { atMost: 1.2, unit: " s" });
report("the same over Python reading their records", listing.runs / listing.python);
