// Drives the supervisor's core through simulated faults:
// node tests/faults/simulate.mjs [--schedules N] [--seed N] [--on local|slurm|kubernetes]
// With `--seed` alone it replays that one schedule and prints its trace. With both, the seeds count up from there.
import { parseArgs } from "node:util";
import { loadSimulator } from "../supervisor/simulation/bundle.mjs";

const text = { type: "string" };
const { values } = parseArgs({ options: { schedules: text, seed: text, on: text } });
const isReplay = values.seed !== undefined && values.schedules === undefined;
const [schedules, seed] = [Number(values.schedules ?? (isReplay ? 1 : 1_000_000)), Number(values.seed ?? 0)];
if (!Number.isInteger(seed) || !Number.isInteger(schedules) || schedules < 1) {
  console.error("error: --seed takes a whole number, and --schedules a whole number above 0.");
  process.exit(2);
}
if (![undefined, "local", "slurm", "kubernetes"].includes(values.on)) {
  console.error("error: --on takes local, slurm or kubernetes.");
  process.exit(2);
}

const { simulate, replay } = await loadSimulator();
const began = performance.now();
const summary = simulate(schedules, seed, isReplay ? undefined : values.on);
const seconds = (performance.now() - began) / 1000;
const [failure] = summary.failures;

if (isReplay || failure) {
  console.log(replay(failure?.seed ?? seed));
  if (failure) console.log(`\nReplay it with: node tests/faults/simulate.mjs --seed ${failure.seed}`);
} else {
  for (const [heading, counts] of Object.entries(summary.counts)) {
    console.log(heading);
    for (const kind of Object.keys(counts).sort()) console.log(`${String(counts[kind]).padStart(10)}  ${kind}`);
  }
  console.log(`Every invariant held in ${schedules} schedules of ${summary.steps} steps, in ${seconds.toFixed(1)} s.`);
}
process.exitCode = failure ? 1 : 0;
