// `recipe ui` in Chromium, beside TensorBoard: ten thousand runs, a run of a million steps, a new step, and memory.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { devPython } from "../scripts/dev-python.mjs";
import { bin, execute, interleave, median, report, scratch } from "./measure.mjs";

const [RUNS, STEPS] = [10_000, 1_000_000];
const dir = scratch({
  "recipe.yaml": "",
  // It reports a further step each time that the benchmark makes the file of that step.
  "steps.py": `
import os, time
from recipe_worker import Reporter

def main(config):
    report = Reporter()
    report.train_start(max_steps=config["steps"])
    for step in range(1, config["steps"] + 1):
        while config["gate"] and not os.path.exists(f"{config['gate']}-{step}"):
            time.sleep(0.005)
        report.step(step, loss=2 + step % 7 + 1 / step, lr=1 / step, grad_norm=step % 5, tokens_per_s=3e5 + step % 99)
`,
  "recipes/steps.ts": `import { defineRecipe, pythonFunction } from "recipe-run";
    export default defineRecipe({ task: pythonFunction("steps.main"), config: { steps: 50, gate: "" } });`,
  "peer.py": `
import os, sys
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

def write(run, steps):
    os.makedirs(f"peer/{run}")
    with open(f"peer/{run}/events.out.tfevents.0", "wb") as file:
        writer = RecordWriter(file)
        for step in range(1, steps + 1):
            event = Event(wall_time=step, step=step)
            for tag, value in dict(loss=2 + step % 7 + 1 / step, lr=1 / step, grad_norm=step % 5, tokens_per_s=3e5 + step % 99).items():
                event.summary.value.add(tag=tag, simple_value=value)
            writer.write(event.SerializeToString())

write("long/run", int(sys.argv[1]))
write("many/0", 50)
`,
});
const env = { ...process.env, RECIPE_PYTHON: devPython, RECIPE_CACHE: join(dir, "runs/.cache") };
const recipe = (...args) => JSON.parse(execute(process.execPath, [bin, ...args, "--json"], { cwd: dir, env }));

const [short, long] = [recipe("run", "steps"), recipe("run", "steps", `steps=${STEPS}`)];
execute(devPython, ["peer.py", String(STEPS)], { cwd: dir });
const files = [
  "run.json",
  "status.json",
  ...["plan.json", "exit.json", "events/rank-0.jsonl"].map((name) => `attempts/0/${name}`),
];
const texts = files.map((name) => [name, readFileSync(join(short.dir, name), "utf8")]);
for (let copy = 1; copy < RUNS; copy++) {
  cpSync(join(dir, "peer/many/0"), join(dir, `peer/many/${copy}`), { recursive: true });
  if (copy === 1) continue;
  const id = `20260101-000000-${copy.toString(16).padStart(6, "0")}`;
  mkdirSync(join(dir, "runs/steps", id, "attempts/0/events"), { recursive: true });
  for (const [name, text] of texts) writeFileSync(join(dir, "runs/steps", id, name), text.replace(short.id, id));
}

/** Starts a server, and gives it with the first address that it prints. */
async function start(program, args, stream) {
  const began = performance.now();
  const server = spawn(program, args, { cwd: dir, env });
  process.on("exit", () => server.kill());
  for await (const line of createInterface(server[stream])) {
    const [address] = /http:\/\/127\S+/.exec(line) ?? [];
    if (address) return { server, url: new URL(address), began, startUp: performance.now() - began };
  }
  throw new Error(`${program} printed no address`);
}

/** The peak of a process and its children together, as Linux records it. */
function peakMebibytes(pid) {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);
  const own = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1024;
  return children.reduce((sum, child) => sum + peakMebibytes(child), own);
}

async function tensorBoard(folder, isLoaded) {
  const args = ["-m", "tensorboard.main", "--logdir", `peer/${folder}`, "--host", "127.0.0.1", "--port", "0"];
  const peer = await start(devPython, args, "stderr");
  while (!(await isLoaded((path) => fetch(new URL(path, peer.url)).then((answer) => (answer.ok ? answer.json() : [])))))
    await sleep(250);
  return { ...peer, loading: performance.now() - peer.began };
}

const executablePath = execute("sh", ["-c", "command -v chromium || command -v google-chrome"]).trim();
const onlyLoopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", onlyLoopback] });
const newPage = async () => {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  page.setDefaultTimeout(600_000);
  return page;
};
const [page, peerPage] = [await newPage(), await newPage()];
const seconds = (label, milliseconds, options) => report(label, milliseconds / 1000, { unit: " s", ...options });
const mebibytes = (label, { server }, options) =>
  report(label, peakMebibytes(server.pid), { unit: " MiB", ...options });
/** A contender that opens a page, waits for `isReady` in it, and leaves it so that it does no work in the other's turn. */
const opening = (tab, url, isReady, argument) => async () => {
  await tab.goto(String(url), { waitUntil: "commit" });
  await tab.waitForFunction(isReady, argument);
  await tab.goto("about:blank");
};
const hasPainted = (selector) => document.querySelector(selector) && new Promise(requestAnimationFrame);
const hasStep = (step) =>
  document.querySelector(".plot canvas") &&
  JSON.parse(document.querySelector(".plot").dataset.chart).lines[0].steps.at(-1) >= step;

const ui = await start(process.execPath, [bin, "ui"], "stdout");
const chartsOf = (id) => new URL(`/runs/${id}${ui.url.search}&tab=charts`, ui.url);
seconds("recipe ui over 10,000 runs, until it prints its address", ui.startUp);
const list = opening(
  page,
  ui.url,
  () => document.readyState === "complete" && document.querySelector("#states b").textContent === "10,000",
);
const firstList = performance.now();
await list();
seconds("the list, the first time", performance.now() - firstList, { atMost: 1.5 });
const many = await tensorBoard("many", async (get) => (await get("data/runs")).length === RUNS);
seconds("TensorBoard, until it knows those runs", many.loading);
const lists = await interleave(
  {
    list,
    peer: opening(peerPage, many.url, hasPainted, "runs-data-table tb-data-table-content-row"),
  },
  3,
);
seconds("the list, again", lists.list, { atMost: 1.5 });
seconds("TensorBoard's list", lists.peer);
mebibytes("TensorBoard's peak memory with those runs", many);
many.server.kill();
const sorts = await interleave({ loss: opening(page, `${ui.url}&sort=loss`, hasPainted, "#list tbody tr") }, 5);
seconds("the list, sorted by loss", sorts.loss, { atMost: 1.5 });
const firstHours = performance.now();
await opening(page, `${ui.url}&sort=GPU-hours`, hasPainted, "#list tbody tr")();
seconds("the list, sorted by GPU-hours for the first time", performance.now() - firstHours);

const charts = opening(page, chartsOf(long.id), hasStep, STEPS);
const firstCharts = performance.now();
await charts();
seconds("a million steps, the first time", performance.now() - firstCharts);
const one = await tensorBoard(
  "long",
  async (get) => (await get("data/plugin/scalars/scalars?run=run&tag=loss")).at(-1)?.[1] === STEPS,
);
seconds("TensorBoard, until it has read them", one.loading);
const drawings = await interleave(
  {
    charts,
    peer: opening(peerPage, one.url, hasPainted, "scalar-card line-chart path, scalar-card line-chart canvas"),
  },
  5,
);
seconds("a million steps, once seen", drawings.charts, { atMost: 2 });
seconds("TensorBoard's chart of them", drawings.peer);
mebibytes("TensorBoard's peak memory with that run", one);

const isInZoom = (step) => step > 500_000 && step <= 501_000;
await page.goto(`${chartsOf(long.id)}&from=500001&to=501000`);
const [{ steps, values }] = JSON.parse(await page.locator(".plot").first().getAttribute("data-chart")).lines;
const truePoints = steps.filter(
  (step, at) => isInZoom(step) && Math.abs(values[at] - (2 + (step % 7) + 1 / step)) < 1e-6,
);
const sampled = await (await fetch(new URL("data/plugin/scalars/scalars?run=run&tag=loss", one.url))).json();
report("true points in a zoom to 1,000 steps", truePoints.length, { atLeast: 1000 });
report("the same in TensorBoard", sampled.filter(([, step]) => isInZoom(step)).length);
one.server.kill();

const gate = join(dir, "step");
const live = recipe("run", "steps", "steps=16", `gate=${gate}`, "--detach");
await page.goto(String(chartsOf(live.id)));
const delays = [];
for (let step = 1; step <= 16; step++) {
  // Steps come at every point of the page's own rhythm.
  await sleep((step * 137) % 1000);
  const began = performance.now();
  appendFileSync(`${gate}-${step}`, "");
  await page.waitForFunction(hasStep, step);
  // The first step waits for Python to start.
  if (step > 1) delays.push(performance.now() - began);
}
seconds("a new step, the slowest of 15", Math.max(...delays), {
  atMost: 2,
  detail: `median ${median(delays).toFixed(0)} ms`,
});
mebibytes("the server's peak memory in all of this", ui, { atMost: 200 });

await browser.close();
ui.server.kill();
await once(ui.server, "exit");
