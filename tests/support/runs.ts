import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { folder, recipe, until } from "./cli.ts";

/** A loop without PyTorch that starts in a moment, resumes, and misbehaves on request. */
const LOOP = `
import os, subprocess, time
from pathlib import Path
from recipe_worker import Reporter

def main(config):
    rank, run = int(os.environ.get("RANK", 0)), Path(os.environ["RECIPE_RUN_DIR"])
    attempt = int(os.environ["RECIPE_ATTEMPT"])
    report = Reporter()
    step = int(Path(report.last_checkpoint).read_text()) if report.last_checkpoint else 0
    child = subprocess.Popen(["sh", "-c", "trap '' TERM; while :; do sleep 1; done"]) if config["child"] else None
    (run / f"pids-{rank}").write_text(f"{os.getpid()} {child.pid if child else ''}")
    print(f"hello from {rank} in attempt {attempt}, version one")
    report.train_start(step=step, max_steps=config["steps"])
    while step < config["steps"] and (config["deaf"] or not report.should_stop()):
        step += 1
        time.sleep(config["pause"])
        if step == config["crash_at"] and rank == config["bad_rank"] and attempt < config["bad_attempts"]:
            raise ValueError("the loop broke")
        if step == config["hang_at"]:
            hang_here()
        report.check("sane", step != config["insane_at"], f"step {step}")
        report.step(step, loss=float("nan") if step == config["nan_at"] else config["lr"] / step)
        if rank == 0:
            (run / f"saved-{step}").write_text(str(step))
            report.checkpoint(step, run / f"saved-{step}")
    report.train_end(step)

def hang_here():
    time.sleep(1000)
`;

const LOOP_RECIPE = `
import { defineRecipe, finiteLoss, float, pythonFunction } from "recipe-run";
export default defineRecipe({
  task: pythonFunction("loop.main", { instantiate: false }),
  config: {
    steps: 3, lr: float(1), pause: float(0), child: false, deaf: false, note: "",
    crash_at: 0, bad_rank: 0, bad_attempts: 99, hang_at: 0, nan_at: 0, insane_at: 0,
  },
  impact: { pause: "cosmetic", crash_at: "cosmetic", nan_at: "cosmetic", note: "checkpoint" },
  callbacks: [finiteLoss()],
});
`;

/** A project with the recipe `loop`. */
export function loopProject(files = {}) {
  return folder({ "recipe.yaml": "", "loop.py": LOOP, "recipes/loop.ts": LOOP_RECIPE, ...files });
}

/** Overrides that keep `loop` going until it is stopped. */
export const endless = ["steps=1000000", "pause=0.05"];

export async function status(cwd, name = "latest", ...flags) {
  const { stdout, stderr } = await recipe(cwd, ["status", name, "--json", ...flags]);
  if (!stdout) throw new Error(stderr);
  return JSON.parse(stdout);
}

export function events(runDir, attempt = 0, type = undefined) {
  const file = join(runDir, `attempts/${attempt}/events/rank-0.jsonl`);
  const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n").slice(0, -1) : [];
  return lines.map((line) => JSON.parse(line)).filter((event) => (type ?? event.type) === event.type);
}

export const stepping = (runDir, attempt = 0) => until(() => events(runDir, attempt, "checkpoint").length > 0);

/** The processes that `loop` recorded. */
export function pidsOf(runDir) {
  const files = readdirSync(runDir).filter((name) => name.startsWith("pids-"));
  return files.flatMap((name) => readFileSync(join(runDir, name), "utf8").trim().split(" ").map(Number));
}

export async function living(pids) {
  const { stdout } = await execa("ps", ["-o", "pid=,stat=", "-p", pids.join(",")], { reject: false });
  return stdout.split("\n").filter((line) => line.trim() !== "" && !line.includes("Z"));
}

export async function commitAll(dir) {
  const git = execa({ cwd: dir });
  await git`git init -q`;
  await git`git add -A`;
  await git`git -c user.name=test -c user.email=test@example.invalid commit -qm test`;
}
