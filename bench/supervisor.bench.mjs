// What the supervisor costs while a job trains at ten steps a second, on this machine and inside a Slurm job.
import { setTimeout as sleep } from "node:timers/promises";
import { bin, execute, report, scratch } from "./measure.mjs";
import { startSlurm } from "./test-cluster.mjs";

const WARM_UP_SECONDS = 15;
const SECONDS = 45;
const project = {
  "loop.py": `import time
from recipe_worker import Reporter

def main(config):
    reporter = Reporter()
    reporter.train_start(step=0, max_steps=10**6)
    for step in range(1, 10**6):
        time.sleep(0.1)
        reporter.step(step, loss=1 / step, lr=0.1, grad_norm=1.0)
        if reporter.should_stop():
            break
`,
  "recipes/loop.ts": `import { defineRecipe, finiteLoss, pythonFunction } from "recipe-run";
    export default defineRecipe({ task: pythonFunction("loop.main"), config: {}, callbacks: [finiteLoss()] });`,
};

const shell = (script) => execute("sh", ["-c", script]).trim();

async function measure(place, { settings, flags, findSupervisor }) {
  const cwd = scratch({ ...project, "recipe.yaml": JSON.stringify(settings) });
  const recipe = (...args) => execute(process.execPath, [bin, ...args], { cwd });
  const id = recipe("run", "loop", "--detach", ...flags).trim();
  try {
    await sleep(WARM_UP_SECONDS * 1000);
    const pid = findSupervisor(id, cwd);
    // The first field is the time on the CPU in nanoseconds, and each thread has a file of its own.
    const cpuSeconds = () => Number(shell(`awk '{ sum += $1 } END { print sum / 1e9 }' /proc/${pid}/task/*/schedstat`));
    const [before, start] = [cpuSeconds(), performance.now()];
    await sleep(SECONDS * 1000);
    const share = (cpuSeconds() - before) / ((performance.now() - start) / 1000);
    const kibibytes = Number(shell(`awk '/VmHWM/ { print $2 }' /proc/${pid}/status`));
    const [{ state, step }] = [JSON.parse(recipe("status", "latest", "--json"))].flat();
    if (state !== "running" || step < SECONDS) throw new Error(`the run is ${state}, at step ${step}`);
    report(`${place}: the supervisor's share of a core`, share * 100, { atMost: 1, unit: "%" });
    report(`${place}: its peak resident memory`, kibibytes / 1024, { atMost: 80, unit: " MiB" });
  } finally {
    recipe("cancel", "latest", "--force");
  }
}

if (process.platform !== "linux" || process.getuid() !== 0) {
  console.log("Skipped: this reads /proc, and the test cluster needs root on Linux.");
  process.exit(0);
}

await measure("this machine", {
  settings: {},
  flags: [],
  findSupervisor: (id, cwd) => JSON.parse(shell(`cat ${cwd}/runs/loop/${id}/attempts/0/owner.json`)).pid,
});

const lab = { ssh: startSlurm().ssh, dir: "~/recipe", python: "python3" };
await measure("Slurm", {
  settings: { clusters: { lab } },
  flags: ["--on", "lab"],
  findSupervisor: (id) => execute("pgrep", ["--newest", "--full", `job[.]mjs.*${id}`]).trim(),
});
