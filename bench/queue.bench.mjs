// How soon a freed GPU is used again, and what waiting costs. A stand-in for nvidia-smi shows one GPU.
import { spawn } from "node:child_process";
import { chmodSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { devPython } from "../scripts/dev-python.mjs";
import { bin, execute, median, report, scratch } from "./measure.mjs";

if (process.platform !== "linux") {
  console.log("Skipped: this reads /proc.");
  process.exit(0);
}

const ROUNDS = 7;
const POINTS = 1000;
const LAUNCHES = 10;
const WARM_UP_SECONDS = 15;
const SECONDS = 30;

const cwd = scratch({
  "recipe.yaml": "queue: { respect_others: true }",
  "bin/nvidia-smi": '#!/bin/sh\ncase $1 in --query-gpu=*) echo "0, GPU-0, 81559" ;; esac',
  "hold.sh":
    'echo $$ >"$RECIPE_RUN_DIR/pid"; trap "exit 0" USR2; sleep 3600 & date +%s%3N >"$RECIPE_RUN_DIR/began"; wait',
  "recipes/hold.ts": `import { command, defineRecipe } from "recipe-run";
    export default defineRecipe({ task: command(["sh", "hold.sh"]), config: { point: 0 }, launcher: { gpus_per_node: 1 } });`,
});
chmodSync(join(cwd, "bin/nvidia-smi"), 0o755);
const env = {
  PATH: `${cwd}/bin:${process.env.PATH}`,
  RECIPE_QUEUE_DIR: join(scratch(), "queue"),
  RECIPE_PYTHON: devPython,
  CUDA_VISIBLE_DEVICES: undefined,
};

const recipe = (...args) => execute(process.execPath, [bin, ...args], { cwd, env }).trim();
const read = (id, file) => readFileSync(join(cwd, "runs/hold", id, file), "utf8");
const supervisorOf = (id) => JSON.parse(read(id, "attempts/0/owner.json")).pid;

const launched = [];
function launch(...args) {
  launched.push(recipe("run", "hold", "--detach", ...args));
  return launched.at(-1);
}

/** Waits for the run's program to start, and gives the time at which it did. */
async function began(id) {
  while (!(existsSync(join(cwd, "runs/hold", id, "began")) && read(id, "began"))) await sleep(20);
  return Number(read(id, "began"));
}

/** The share of a core that these processes take together, and their memory. */
async function cost(pids) {
  const sum = (measure) => pids.reduce((total, pid) => total + measure(pid), 0);
  const proc = (path) => readFileSync(`/proc/${path}`, "utf8");
  // The first field is the time on the CPU in nanoseconds, and each thread has a file of its own.
  const nanoseconds = (pid) =>
    readdirSync(`/proc/${pid}/task`).reduce(
      (total, task) => total + parseInt(proc(`${pid}/task/${task}/schedstat`), 10),
      0,
    );
  await sleep(WARM_UP_SECONDS * 1000);
  const [before, start] = [sum(nanoseconds), performance.now()];
  await sleep(SECONDS * 1000);
  const percent = (sum(nanoseconds) - before) / 1e4 / (performance.now() - start);
  const mebibytes = (file, field) =>
    sum((pid) => new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(proc(`${pid}/${file}`))[1] / 1024);
  return { percent, resident: mebibytes("status", "VmRSS"), own: mebibytes("status", "RssAnon") };
}

try {
  let holder = launch();
  await began(holder);
  for (const [how, free] of Object.entries({
    "its program ends": (id) => process.kill(Number(read(id, "pid")), "SIGUSR2"),
    "kill -9 of its program": (id) => process.kill(Number(read(id, "pid")), "SIGKILL"),
    "kill -9 of its supervisor": (id) => process.kill(supervisorOf(id), "SIGKILL"),
  })) {
    const seconds = [];
    for (let round = 0; round < ROUNDS; round++) {
      const next = launch();
      // The rounds fall at different points between two looks at the queue.
      await sleep(500 + (250 * round) / ROUNDS);
      const freed = Date.now();
      free(holder);
      seconds.push(((await began(next)) - freed) / 1000);
      launched.shift();
      holder = next;
    }
    const detail = `at worst ${Math.max(...seconds).toFixed(2)} s`;
    report(`a GPU's next use, after ${how}`, median(seconds), { atMost: 1, unit: " s", detail });
  }

  const sweep = launch("-m", `point=range(${POINTS})`, "--max-parallel", String(POINTS));
  const supervisor = supervisorOf(readdirSync(join(cwd, "runs/hold")).find((id) => id.startsWith(`${sweep}-`)));
  const options = { cwd, env: { ...process.env, ...env, NODE_EXTRA_CA_CERTS: undefined }, stdio: "ignore" };
  const follower = spawn(process.execPath, [bin, "status", sweep, "--follow"], options);
  const [alone, following] = await Promise.all([cost([supervisor]), cost([follower.pid])]).finally(() =>
    follower.kill(),
  );
  const waiting = JSON.parse(recipe("status", sweep, "--json")).runs.filter(({ state }) => state === "pending");
  if (waiting.length !== POINTS) throw new Error(`${waiting.length} points are waiting`);
  report("1,000 waiting points of a sweep: share of a core", alone.percent, { atMost: 2, unit: "%" });
  report("1,000 waiting points of a sweep: resident memory", alone.resident, { atMost: 200, unit: " MiB" });
  report("a command that follows them: share of a core", following.percent, { unit: "%" });
  report("a command that follows them: resident memory", following.resident, { unit: " MiB" });

  const apart = await cost(Array.from({ length: LAUNCHES }, () => supervisorOf(launch())));
  report("each separate launch that waits: share of a core", apart.percent / LAUNCHES, { unit: "%" });
  report("each separate launch that waits: memory of its own", apart.own / LAUNCHES, {
    unit: " MiB",
    detail: `${(apart.resident / LAUNCHES).toFixed(0)} MiB resident, with the pages of Node that all share`,
  });
} finally {
  for (const id of launched.toReversed()) recipe("cancel", id, "--force");
}
