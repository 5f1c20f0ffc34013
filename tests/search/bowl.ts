import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { devPython, folder, recipe } from "../support/cli.ts";

/** A loop without PyTorch whose loss is lowest at x = 0.3. It saves when it is asked to stop, and goes on from there. */
const BOWL = `
import os, time
from pathlib import Path
from recipe_worker import Reporter

def main(config):
    run, report = Path(os.environ["RECIPE_RUN_DIR"]), Reporter()
    step = int(Path(report.last_checkpoint).read_text()) if report.last_checkpoint else 0
    if config["x"] > config["crash_above"]:
        raise ValueError("x is too large")
    height = (config["x"] - 0.3) ** 2
    report.train_start(step=step, max_steps=config["steps"])
    while step < config["steps"] and not report.should_stop():
        is_held = run.name.endswith(config["hold"]) and step == config["steps"] // 2 and not (run / "release").exists()
        time.sleep(0.02 if is_held else config["pause"])
        if is_held:
            (run / "held").touch()
            continue
        step += 1
        report.step(step, loss=height + 1 / step)
        report.validation(step, val_loss=height + 1 / step, accuracy=1 - height)
        (run / f"saved-{step}").write_text(str(step))
        report.checkpoint(step, run / f"saved-{step}")
    report.train_end(step)
    return height
`;

const RECIPE = `
import { defineCallback, defineRecipe, finiteLoss, float, pythonFunction, z } from "recipe-run";
const own = defineCallback("own", z.object({}), { onStep: () => "seen" });
export default defineRecipe({
  task: pythonFunction("bowl.main", { instantiate: false }),
  config: { x: float(0), steps: 4, pause: float(0), crash_above: float(9), refuse_below: float(-9), hold: "none", note: "" },
  rules: [({ config }) => (config.x < config.refuse_below ? [{ path: "x", message: "is too small." }] : [])],
  callbacks: [finiteLoss(), own()],
});
`;

export const bowlFiles = { "recipe.yaml": "", "bowl.py": BOWL, "recipes/bowl.ts": RECIPE };
export const bowlProject = (files = {}) => folder({ ...bowlFiles, ...files });

/** The arguments of a seeded search for the bottom of the bowl. */
export const searching = (trials, ...more) => [
  ...["run", "bowl", "-m", "x=interval(0,1)", "--metric", "val_loss", "--seed", "1", "--trials", String(trials)],
  ...more,
];

/** Runs a command with `--json`, and adds what it printed to its result. */
export async function json(cwd, args, options = {}) {
  const result = await recipe(cwd, [...args, "--json"], options);
  if (!result.stdout) throw new Error(result.stderr);
  return { ...JSON.parse(result.stdout), exitCode: result.exitCode, stderr: result.stderr };
}

export const pointsOf = ({ runs }) => runs.map(({ sweep }) => sweep.varied.join(" "));
export const statesOf = ({ runs }) => runs.map(({ state }) => state);
export const xOf = ({ sweep }) => Number(sweep.varied[0].split("=")[1]);
export const driverPid = (dir, turn = 0) =>
  JSON.parse(readFileSync(join(dir, `drivers/${turn}/owner.json`), "utf8")).pid;

/** The study in a search's folder, as Optuna itself reads it. */
export async function studyIn(dir) {
  const script = `
import json, sys, optuna
storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(sys.argv[1]))
study = optuna.load_study(study_name=None, storage=storage)
trials = [{"state": t.state.name, "value": t.value, "params": t.params, **t.user_attrs} for t in study.trials]
print(json.dumps({"name": study.study_name, "direction": study.direction.name, "trials": trials}))`;
  return JSON.parse((await execa(devPython, ["-c", script, join(dir, "study.journal")])).stdout);
}
