// What the command of the wheel adds to the time of the npm command, with the same Node.
import { statSync } from "node:fs";
import { dirname, join } from "node:path";
import { devPython } from "../scripts/dev-python.mjs";
import { buildWheel } from "../scripts/wheel/build.mjs";
import { bin, execute, median, report, scratch } from "./measure.mjs";

const ROUNDS = 41;
const cwd = scratch();
const wheel = await buildWheel(cwd);
report("the wheel's size", statSync(wheel).size / 1e6, { atMost: 60, unit: " MB" });

execute(devPython, ["-m", "venv", "--without-pip", "venv"], { cwd });
execute(devPython, ["-m", "pip", "--python", "venv/bin/python", "install", "--no-index", wheel], { cwd });
execute(join(dirname(devPython), "uv"), ["tool", "install", "--offline", "--no-cache", "--python", devPython, wheel], {
  env: { UV_TOOL_DIR: join(cwd, "tools"), UV_TOOL_BIN_DIR: join(cwd, "bin") },
});
const commands = { npm: bin, pip: join(cwd, "venv/bin/recipe"), "uv tool": join(cwd, "bin/recipe") };

/** Milliseconds by the clock, and of CPU time, which other work on the machine disturbs less. */
function time(command, args) {
  const script = 'TIMEFORMAT="%3R %3U %3S"; { time "$@" >/dev/null; } 2>&1';
  const env = { LC_ALL: "C", PATH: `${dirname(process.execPath)}:${process.env.PATH}` };
  const [clock, user, system] = execute("bash", ["-c", script, "-", command, ...args], { cwd, env }).split(" ");
  return { clock: clock * 1000, CPU: user * 1000 + system * 1000 };
}

for (const args of [["--version"], ["plan", "small_llama"]]) {
  const round = () =>
    Object.fromEntries(Object.entries(commands).map(([name, command]) => [name, time(command, args)]));
  // The first round fills the caches.
  const rounds = Array.from({ length: ROUNDS + 1 }, round).slice(1);
  for (const installer of ["pip", "uv tool"]) {
    for (const kind of ["clock", "CPU"]) {
      const [ours, npm] = [installer, "npm"].map((name) => median(rounds.map((times) => times[name][kind])));
      const added = median(rounds.map((times) => times[installer][kind] - times.npm[kind]));
      report(`added to recipe ${args.join(" ")} by ${installer}, ${kind} time`, added, {
        atMost: 30,
        unit: " ms",
        detail: `${ours.toFixed(0)} ms / ${npm.toFixed(0)} ms = ${(ours / npm).toFixed(2)}`,
      });
    }
  }
}
