// What notifications and trackers cost a run when every server hangs, and how fast `sync` is beside MLflow's own client.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { devPython, setUpDevPython } from "../scripts/dev-python.mjs";
import { bin, execute, interleave, median, report, scratch } from "./measure.mjs";

setUpDevPython();
const STEPS = 10_000;
const env = { RECIPE_PYTHON: devPython, MLFLOW_DISABLE_TELEMETRY: "true", WANDB_MODE: "offline" };
const files = {
  "loop.py": `import time
from recipe_worker import Reporter

def main(config):
    reporter = Reporter()
    for step in range(1, config["steps"] + 1):
        time.sleep(config["pause"])
        reporter.step(step, loss=1 / step, lr=0.1)
`,
  "recipes/loop.ts": `import { defineRecipe, float, pythonFunction } from "recipe-run";
    export default defineRecipe({ task: pythonFunction("loop.main"), config: { steps: 500, pause: float(0.02) } });`,
};
const project = (settings) => scratch({ ...files, "recipe.yaml": JSON.stringify(settings) });
const recipe = (cwd, args, more) => execute(process.execPath, [bin, ...args], { cwd, env: { ...env, ...more } });

async function listen() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return { server, url: `http://127.0.0.1:${server.address().port}` };
}

const hanging = await listen();
const watched = project({
  notify: [{ on: ["started", "succeeded"], webhook_env: "HOOK" }],
  trackers: [{ kind: "mlflow", uri: hanging.url }, { kind: "wandb" }, { kind: "tensorboard" }],
});
const places = { plain: project({}), watched };
const seconds = { plain: [], watched: [] };
const commands = await interleave(
  Object.fromEntries(
    Object.entries(places).map(([name, cwd]) => [
      name,
      () => {
        const { dir, created } = JSON.parse(recipe(cwd, ["run", "loop", "--json"], { HOOK: hanging.url }));
        seconds[name].push(JSON.parse(readFileSync(join(dir, "attempts/0/exit.json"))).time - created);
      },
    ]),
  ),
  3,
);
const [plain, slowed] = [median(seconds.plain.slice(1)), median(seconds.watched.slice(1))];
report("A run whose webhook and MLflow hang, over one with none", slowed / plain, {
  atMost: 1.05,
  detail: `${slowed.toFixed(1)} and ${plain.toFixed(1)} s; the command returns after ${(commands.watched / 1000).toFixed(1)} s`,
});

const { server: probe, url: uri } = await listen();
probe.close();
const flags = ["--backend-store-uri", "sqlite:///mlflow.db", "--port", new URL(uri).port, "--workers", "1"];
const mlflow = spawn(devPython, ["-m", "mlflow", "server", ...flags], {
  cwd: scratch(),
  env: { ...process.env, ...env, MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false" },
  stdio: "ignore",
  detached: true,
});
process.on("exit", () => process.kill(-mlflow.pid, "SIGKILL"));
while (!(await fetch(`${uri}/health`).catch(() => undefined))?.ok) await sleep(500);

const cwd = project({});
recipe(cwd, ["run", "loop", `steps=${STEPS}`, "pause=0"]);
const PEER = `from mlflow import MlflowClient
from mlflow.entities import Metric
client = MlflowClient("${uri}")
values = [Metric(name, 1 / step, step, step) for step in range(1, ${STEPS + 1}) for name in ("loss", "lr")]
client.log_batch(client.create_run("0").info.run_id, metrics=values)`;
let round = 0;
const times = await interleave(
  {
    sync() {
      const settings = JSON.stringify({ trackers: [{ kind: "mlflow", uri, experiment: `round ${round++}` }] });
      recipe(cwd, ["sync", "latest"], { XDG_CONFIG_HOME: scratch({ "recipe/recipe.yaml": settings }) });
    },
    peer: () => execute(devPython, ["-c", PEER], { env }),
  },
  3,
);
report(`sync of ${STEPS} steps, over MLflow's own log_batch`, times.sync / times.peer, {
  detail: `${(times.sync / 1000).toFixed(1)} and ${(times.peer / 1000).toFixed(1)} s`,
});
process.exit(0);
