// Kills real training runs at random moments, resumes them, and compares them with unbroken ones.
import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import fc from "fast-check";
import { root } from "../../../scripts/shell.mjs";
import { until as waitFor } from "../rig/until.mjs";

const STEPS = 40;
const TRAINING = [
  ...["tiny_llama", "model.num_layers=1", "data.global_batch_size=4", "trainer.device=cpu"],
  ...[`trainer.max_iter=${STEPS}`, "trainer.val_check_interval=2", "trainer.limit_val_batches=1"],
];
const SETUPS = [
  { async: false, ranks: 1 },
  { async: true, ranks: 1 },
  { async: false, ranks: 2 },
  { async: true, ranks: 2 },
];

const until = (probe, seconds, what, milliseconds = 20) => waitFor(probe, what, { seconds, milliseconds });

const blows = fc.record({
  victim: fc.constantFrom("worker", "launcher"),
  moment: fc.constantFrom("saving", "saving", "saving", "training", "training", "training", "starting"),
  steps: fc.integer({ min: 0, max: 4 }),
  thousandths: fc.integer({ min: 0, max: 999 }),
});

/** Gives the counts, or throws at the first promise that does not hold. */
export async function killTrainer({ kills, killsPerRun = 5, lanes = 1, seed, log = () => {} }) {
  const dir = mkdtempSync(join(tmpdir(), "recipe-faults-"));
  const env = { OMP_NUM_THREADS: "1" };
  const recipe = (...args) =>
    execa(process.execPath, [join(root, "dist/recipe.js"), ...args], { cwd: dir, env, reject: false, all: true });
  const begin = (run, { async, ranks }) =>
    recipe("run", ...TRAINING, `checkpoint.async=${async}`, `launcher.nproc_per_node=${ranks}`, "--run-dir", run);
  const waiting = fc.sample(fc.noBias(blows), { seed, numRuns: kills });
  const counts = { kills: 0, worker: 0, launcher: 0, insideSave: 0, async: 0, twoRanks: 0, runs: 0 };
  const references = new Map();

  async function breakUntilFinished(run, setup) {
    const planned = waiting.splice(0, killsPerRun);
    for (let attempt = 0, saved = 0; ; attempt++) {
      const launcher = attempt === 0 ? begin(run, setup) : recipe("resume", run);
      const hit = planned[attempt] && (await strike(planned[attempt], launcher, run, attempt));
      const { exitCode, all } = await launcher;
      await until(async () => (await workersOf(run)).length === 0, 30, `the workers of ${run} to end`);

      const events = eventsOf(run, attempt);
      const start = events.find(({ type }) => type === "train_start");
      assert.ok(!start || start.step >= saved, `${run} resumed from step ${start?.step}, and had saved step ${saved}`);
      saved = Math.max(saved, ...events.flatMap(({ type, step }) => (type === "checkpoint" ? step : [])));
      const { state } = JSON.parse((await recipe("status", run, "--json")).stdout);
      assert.deepEqual([state, exitCode === 0], hit ? ["failed", false] : ["succeeded", true], `${run}:\n${all}`);
      if (!hit) return void waiting.push(...planned.slice(attempt));
      counts.kills++;
      counts[planned[attempt].victim]++;
      counts.insideSave += hit.insideSave;
      counts.async += setup.async;
      counts.twoRanks += setup.ranks === 2;
    }
  }

  async function unbrokenResult(ranks) {
    const run = join(dir, `unbroken-${ranks}`);
    assert.equal((await begin(run, { ranks, async: false })).exitCode, 0);
    return resultOf(run);
  }

  async function lane() {
    while (waiting.length > 0) {
      const setup = SETUPS[counts.runs % SETUPS.length];
      const run = join(dir, `broken-${counts.runs++}`);
      if (!references.has(setup.ranks)) references.set(setup.ranks, unbrokenResult(setup.ranks));
      await breakUntilFinished(run, setup);
      assert.deepEqual(resultOf(run), await references.get(setup.ranks), `${run} differs from an unbroken run`);
      log(`${counts.kills} kills: ${run} (${JSON.stringify(setup)}) equals an unbroken run`);
    }
  }

  await Promise.all(Array.from({ length: lanes }, lane));
  // After a failure the folders stay, as evidence.
  rmSync(dir, { recursive: true });
  return counts;
}

/** Undefined if the run ended before the blow could fall. */
async function strike({ victim, moment, steps, thousandths }, launcher, run, attempt) {
  const ended = () => launcher.exitCode !== null || eventsOf(run, attempt).some(({ type }) => type === "train_end");
  const saving = () =>
    existsSync(join(run, "checkpoints")) &&
    readdirSync(join(run, "checkpoints")).some((name) => name.endsWith("-unfinished"));
  const stepsDone = () => eventsOf(run, attempt).filter(({ type }) => type === "step").length;

  await until(async () => ended() || (await workersOf(run)).length > 0, 300, "a worker", 200);
  await sleep(200);
  const workers = await workersOf(run);
  if (moment !== "starting") await until(() => ended() || stepsDone() > steps, 300, "a step");
  if (moment === "saving") await until(() => ended() || saving(), 300, "a save", 1);
  await sleep((thousandths / 1000) * { starting: 2000, training: 100, saving: 15 }[moment]);
  if (ended()) return undefined;
  const insideSave = moment !== "starting" && saving();
  process.kill(victim === "launcher" ? launcher.pid : workers[thousandths % workers.length], "SIGKILL");
  return { insideSave };
}

/** Only this campaign's own workers have its run folders among their arguments. */
async function workersOf(run) {
  const { stdout } = await execa("ps", ["-Aww", "-o", "pid=,args="]);
  return stdout
    .split("\n")
    .filter((line) => line.includes(`recipe_worker/__main__.py ${run}/attempts/`))
    .map((line) => Number.parseInt(line, 10));
}

function eventsOf(run, attempt) {
  const file = join(run, `attempts/${attempt}/events/rank-0.jsonl`);
  return existsSync(file) ? readFileSync(file, "utf8").split("\n").slice(0, -1).map(JSON.parse) : [];
}

/** Every step's numbers as last computed, every validation, and the checkpoints that remain. */
function resultOf(run) {
  const [steps, validations] = [{}, {}];
  for (let attempt = 0; existsSync(join(run, `attempts/${attempt}`)); attempt++) {
    for (const { type, step, loss, lr, grad_norm, metrics } of eventsOf(run, attempt)) {
      if (type === "step") steps[step] = [loss, lr, grad_norm];
      if (type === "validation") validations[step] = metrics.val_loss;
    }
  }
  assert.equal(Object.keys(steps).length, STEPS);
  return { steps, validations, checkpoints: readdirSync(join(run, "checkpoints")).sort() };
}
