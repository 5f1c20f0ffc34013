// Timing for the benchmarks. Contenders take turns, so that a busy machine slows them all alike.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { devEnvironment, devPython } from "../scripts/dev-python.mjs";
import { root } from "../scripts/shell.mjs";

export const bin = join(root, "dist/recipe.cjs");

/** Runs each contender once unmeasured and then `rounds` times in turn. Gives each one's median, in milliseconds. */
export async function interleave(contenders, rounds = 9) {
  const times = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let round = 0; round <= rounds; round++) {
    for (const [name, contender] of Object.entries(contenders)) {
      const start = performance.now();
      await contender();
      if (round > 0) times[name].push(performance.now() - start);
    }
  }
  return Object.fromEntries(Object.entries(times).map(([name, taken]) => [name, median(taken)]));
}

export function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Runs a program to its end and gives its output. A failure throws, since its time would mean nothing. */
export function execute(program, args, options = {}) {
  // Loading extra certificates triples Node's start-up.
  const env = { ...process.env, NODE_EXTRA_CA_CERTS: undefined, ...options.env };
  const result = spawnSync(program, args, { encoding: "utf8", maxBuffer: 2 ** 30, ...options, env });
  if (result.status === 0) return result.stdout;
  throw new Error(`${[program, ...args].join(" ")} failed: ${result.error ?? (result.stderr || result.stdout)}`);
}

/** A Python environment with only these packages, so that a peer neither slows nor breaks another. It is kept for the next run. */
export function peerEnvironment(...requirements) {
  const environment = join(dirname(devEnvironment), requirements.join("+"));
  const finished = join(environment, "installed");
  if (existsSync(finished)) return environment;
  execute(devPython, ["-m", "venv", environment]);
  execute(join(environment, "bin/pip"), ["install", "--quiet", ...requirements]);
  writeFileSync(finished, "");
  return environment;
}

// Each scratch folder adds an exit listener.
process.setMaxListeners(0);

/** A folder holding these files, removed when the benchmark ends. */
export function scratch(files = {}) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "recipe-bench-")));
  process.on("exit", () => rmSync(dir, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  }
  return dir;
}

/** Prints a figure beside its target, which is `{atMost}` or `{atLeast}`. */
export function report(label, value, { atMost, atLeast, unit = "", detail = "" } = {}) {
  const met = value <= (atMost ?? Infinity) && value >= (atLeast ?? -Infinity);
  const target = atMost !== undefined ? `at most ${atMost}` : atLeast !== undefined ? `at least ${atLeast}` : "";
  const verdict = target && `${met ? "meets" : "MISSES"} ${target}${unit}`;
  console.log(
    `${label.padEnd(58)} ${`${Number(value.toPrecision(3))}${unit}`.padStart(9)}  ${verdict.padEnd(22)} ${detail}`.trimEnd(),
  );
}
